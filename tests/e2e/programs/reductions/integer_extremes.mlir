// Signed and unsigned extremes of the same bits.
func.func @main(%a: tensor<5x27xi32>) -> (tensor<5xi32>, tensor<27xi32>, tensor<i32>) {
  %smallest_init = arith.constant dense<2147483647> : tensor<5xi32>
  %smallest = linalg.reduce { arith.minsi } ins(%a : tensor<5x27xi32>)
      outs(%smallest_init : tensor<5xi32>) dimensions = [1]
  %largest_init = arith.constant dense<-2147483648> : tensor<27xi32>
  %largest = linalg.reduce { arith.maxsi } ins(%a : tensor<5x27xi32>)
      outs(%largest_init : tensor<27xi32>) dimensions = [0]
  %unsigned_init = arith.constant dense<0> : tensor<i32>
  %unsigned = linalg.reduce { arith.maxui } ins(%a : tensor<5x27xi32>)
      outs(%unsigned_init : tensor<i32>) dimensions = [0, 1]
  return %smallest, %largest, %unsigned : tensor<5xi32>, tensor<27xi32>, tensor<i32>
}

// Extremes that start from infinity and must pass a NaN on.
func.func @main(%a: tensor<7x7xf32>) -> (tensor<7xf32>, tensor<7xf32>) {
  %largest_init = arith.constant dense<0xFF800000> : tensor<7xf32>
  %largest = linalg.reduce { arith.maximumf } ins(%a : tensor<7x7xf32>)
      outs(%largest_init : tensor<7xf32>) dimensions = [1]
  %smallest_init = arith.constant dense<0x7F800000> : tensor<7xf32>
  %smallest = linalg.reduce { arith.minimumf } ins(%a : tensor<7x7xf32>)
      outs(%smallest_init : tensor<7xf32>) dimensions = [0]
  return %largest, %smallest : tensor<7xf32>, tensor<7xf32>
}

// An integer dot product, with a result of rank zero.
func.func @main(%a: tensor<77xi32>, %b: tensor<77xi32>) -> tensor<i32> {
  %result_init = arith.constant dense<0> : tensor<i32>
  %result = linalg.dot
      ins(%a, %b : tensor<77xi32>, tensor<77xi32>)
      outs(%result_init : tensor<i32>) -> tensor<i32>
  return %result : tensor<i32>
}

// One buffer in two bindings of a dispatch: the barrier hides that they are the same.
func.func @main(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %same = util.optimization_barrier %a : tensor<8x8xf32>
  %square_init = arith.constant dense<0.0> : tensor<8x8xf32>
  %square = linalg.matmul
      ins(%a, %same : tensor<8x8xf32>, tensor<8x8xf32>)
      outs(%square_init : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %square : tensor<8x8xf32>
}

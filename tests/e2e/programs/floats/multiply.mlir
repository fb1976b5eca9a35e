// The smallest useful program.
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %mulf = arith.mulf %a, %b : tensor<4xf32>
  return %mulf : tensor<4xf32>
}

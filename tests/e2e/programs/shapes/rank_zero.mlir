// Tensors with no dimensions.
func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %addf = arith.addf %a, %b : tensor<f32>
  return %addf : tensor<f32>
}

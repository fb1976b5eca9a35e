// Six dimensions.
func.func @main(%a: tensor<2x1x3x2x1x5xf32>, %b: tensor<2x1x3x2x1x5xf32>)
    -> tensor<2x1x3x2x1x5xf32> {
  %subf = arith.subf %a, %b : tensor<2x1x3x2x1x5xf32>
  return %subf : tensor<2x1x3x2x1x5xf32>
}

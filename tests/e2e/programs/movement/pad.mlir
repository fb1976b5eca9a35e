// Uneven padding with a constant.
func.func @main(%a: tensor<3x5xf32>) -> tensor<7x7xf32> {
  %border = arith.constant -1.5 : f32
  %padded = tensor.pad %a low[1, 2] high[3, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %border : f32
  } : tensor<3x5xf32> to tensor<7x7xf32>
  return %padded : tensor<7x7xf32>
}

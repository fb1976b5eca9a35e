// Signed conversions, four elements at a time.
func.func @main(%a: tensor<8x64xi32>, %b: tensor<8x64xf32>, %c: tensor<8x64xi8>)
    -> (tensor<8x64xf32>, tensor<8x64xi32>, tensor<8x64xi32>) {
  %floats = arith.sitofp %a : tensor<8x64xi32> to tensor<8x64xf32>
  %integers = arith.fptosi %b : tensor<8x64xf32> to tensor<8x64xi32>
  %widened = arith.extsi %c : tensor<8x64xi8> to tensor<8x64xi32>
  return %floats, %integers, %widened : tensor<8x64xf32>, tensor<8x64xi32>, tensor<8x64xi32>
}

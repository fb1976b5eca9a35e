// Elementary functions, four elements at a time.
func.func @main(%a: tensor<8x64xf32>)
    -> (tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>) {
  %exp = math.exp %a : tensor<8x64xf32>
  %sin = math.sin %a : tensor<8x64xf32>
  %cos = math.cos %a : tensor<8x64xf32>
  %tanh = math.tanh %a : tensor<8x64xf32>
  return %exp, %sin, %cos, %tanh
      : tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>
}

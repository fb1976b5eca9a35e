// Trigonometry over several periods on both sides of zero.
func.func @main(%a: tensor<50xf32>, %b: tensor<50xf32>)
    -> (tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>) {
  %sin = math.sin %a : tensor<50xf32>
  %cos = math.cos %a : tensor<50xf32>
  %atan = math.atan %a : tensor<50xf32>
  %atan2 = math.atan2 %a, %b : tensor<50xf32>
  return %sin, %cos, %atan, %atan2 : tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>
}

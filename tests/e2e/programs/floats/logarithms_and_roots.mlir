// Functions of positive numbers.
func.func @main(%a: tensor<50xf32>, %b: tensor<50xf32>)
    -> (tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>,
        tensor<50xf32>) {
  %log = math.log %a : tensor<50xf32>
  %log2 = math.log2 %a : tensor<50xf32>
  %log1p = math.log1p %a : tensor<50xf32>
  %sqrt = math.sqrt %a : tensor<50xf32>
  %rsqrt = math.rsqrt %a : tensor<50xf32>
  %powf = math.powf %a, %b : tensor<50xf32>
  return %log, %log2, %log1p, %sqrt, %rsqrt, %powf
      : tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>,
        tensor<50xf32>
}

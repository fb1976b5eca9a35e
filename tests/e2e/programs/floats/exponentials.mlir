// Exponentials and their relatives, whose expansions use signed integers.
func.func @main(%a: tensor<50xf32>)
    -> (tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>) {
  %exp = math.exp %a : tensor<50xf32>
  %exp2 = math.exp2 %a : tensor<50xf32>
  %expm1 = math.expm1 %a : tensor<50xf32>
  %tanh = math.tanh %a : tensor<50xf32>
  %erf = math.erf %a : tensor<50xf32>
  return %exp, %exp2, %expm1, %tanh, %erf
      : tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>, tensor<50xf32>
}

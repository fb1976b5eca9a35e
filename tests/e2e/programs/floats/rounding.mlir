// Rounding and signs.
func.func @main(%a: tensor<31xf32>, %b: tensor<31xf32>)
    -> (tensor<31xf32>, tensor<31xf32>, tensor<31xf32>, tensor<31xf32>, tensor<31xf32>) {
  %floor = math.floor %a : tensor<31xf32>
  %ceil = math.ceil %a : tensor<31xf32>
  %round = math.round %a : tensor<31xf32>
  %absf = math.absf %a : tensor<31xf32>
  %copysign = math.copysign %a, %b : tensor<31xf32>
  return %floor, %ceil, %round, %absf, %copysign
      : tensor<31xf32>, tensor<31xf32>, tensor<31xf32>, tensor<31xf32>, tensor<31xf32>
}

// Constants from two scopes, and mutable globals that start from the unnamed one.
util.global private @scale = #flow.parameter.named<"model"::"scale"> : tensor<5xf32>
util.global private @odd = #flow.parameter.named<"model"::"odd"> : tensor<3xi8>
util.global private @bias = #flow.parameter.named<"adapter"::"bias"> : tensor<5xf32>
util.global private mutable @total = #flow.parameter.named<"total"> : tensor<5xf32>

func.func @main(%x: tensor<5xf32>) -> (tensor<5xf32>, tensor<3xi8>) {
  %scale = util.global.load @scale : tensor<5xf32>
  %odd = util.global.load @odd : tensor<3xi8>
  %bias = util.global.load @bias : tensor<5xf32>
  %total = util.global.load @total : tensor<5xf32>
  %scaled = arith.mulf %x, %scale : tensor<5xf32>
  %shifted = arith.addf %scaled, %bias : tensor<5xf32>
  %sum = arith.addf %shifted, %total : tensor<5xf32>
  util.global.store %sum, @total : tensor<5xf32>
  return %sum, %odd : tensor<5xf32>, tensor<3xi8>
}

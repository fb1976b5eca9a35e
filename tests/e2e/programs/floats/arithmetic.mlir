// Basic arithmetic on a matrix with odd sides.
func.func @main(%a: tensor<17x23xf32>, %b: tensor<17x23xf32>)
    -> (tensor<17x23xf32>, tensor<17x23xf32>, tensor<17x23xf32>, tensor<17x23xf32>) {
  %addf = arith.addf %a, %b : tensor<17x23xf32>
  %subf = arith.subf %a, %b : tensor<17x23xf32>
  %divf = arith.divf %a, %b : tensor<17x23xf32>
  %negf = arith.negf %a : tensor<17x23xf32>
  return %addf, %subf, %divf, %negf
      : tensor<17x23xf32>, tensor<17x23xf32>, tensor<17x23xf32>, tensor<17x23xf32>
}

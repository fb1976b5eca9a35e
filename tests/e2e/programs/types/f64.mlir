// Double precision, which the compiler is told to keep.
func.func @main(%a: tensor<6xf64>, %b: tensor<6xf64>) -> (tensor<6xf64>, tensor<6xf64>) {
  %addf = arith.addf %a, %b : tensor<6xf64>
  %divf = arith.divf %a, %b : tensor<6xf64>
  return %addf, %divf : tensor<6xf64>, tensor<6xf64>
}

// One value as two results.
func.func @main(%a: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %square = arith.mulf %a, %a : tensor<6xf32>
  return %square, %square : tensor<6xf32>, tensor<6xf32>
}

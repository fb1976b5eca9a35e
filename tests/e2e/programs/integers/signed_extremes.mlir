// Signed minimum, maximum and magnitude.
func.func @main(%a: tensor<64xi32>, %b: tensor<64xi32>)
    -> (tensor<64xi32>, tensor<64xi32>, tensor<64xi32>) {
  %minsi = arith.minsi %a, %b : tensor<64xi32>
  %maxsi = arith.maxsi %a, %b : tensor<64xi32>
  %absi = math.absi %a : tensor<64xi32>
  return %minsi, %maxsi, %absi : tensor<64xi32>, tensor<64xi32>, tensor<64xi32>
}

// Signed minimum and maximum of 16-bit values.
func.func @main(%a: tensor<10xi16>, %b: tensor<10xi16>) -> (tensor<10xi16>, tensor<10xi16>) {
  %minsi = arith.minsi %a, %b : tensor<10xi16>
  %maxsi = arith.maxsi %a, %b : tensor<10xi16>
  return %minsi, %maxsi : tensor<10xi16>, tensor<10xi16>
}

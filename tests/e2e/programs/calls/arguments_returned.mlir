// Results that are the arguments themselves, swapped.
func.func @main(%a: tensor<3xf32>, %b: tensor<5xi8>) -> (tensor<5xi8>, tensor<3xf32>) {
  return %b, %a : tensor<5xi8>, tensor<3xf32>
}

// Concatenation along each axis.
func.func @main(%a: tensor<3x5xi32>, %b: tensor<3x5xi32>) -> (tensor<6x5xi32>, tensor<3x10xi32>) {
  %tall = tensor.concat dim(0) %a, %b : (tensor<3x5xi32>, tensor<3x5xi32>) -> tensor<6x5xi32>
  %wide = tensor.concat dim(1) %a, %b : (tensor<3x5xi32>, tensor<3x5xi32>) -> tensor<3x10xi32>
  return %tall, %wide : tensor<6x5xi32>, tensor<3x10xi32>
}

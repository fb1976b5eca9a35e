// Transposes of floats and of bytes.
func.func @main(%a: tensor<4x33x6xf32>, %b: tensor<5x7xi8>)
    -> (tensor<6x4x33xf32>, tensor<7x5xi8>) {
  %floats_empty = tensor.empty() : tensor<6x4x33xf32>
  %floats = linalg.transpose ins(%a : tensor<4x33x6xf32>)
      outs(%floats_empty : tensor<6x4x33xf32>) permutation = [2, 0, 1]
  %bytes_empty = tensor.empty() : tensor<7x5xi8>
  %bytes = linalg.transpose ins(%b : tensor<5x7xi8>)
      outs(%bytes_empty : tensor<7x5xi8>) permutation = [1, 0]
  return %floats, %bytes : tensor<6x4x33xf32>, tensor<7x5xi8>
}

// Slices that start and end between 32-bit words.
func.func @main(%a: tensor<23xi8>, %b: tensor<9xi16>) -> (tensor<13xi8>, tensor<5xi16>) {
  %bytes = tensor.extract_slice %a[3] [13] [1] : tensor<23xi8> to tensor<13xi8>
  %shorts = tensor.extract_slice %b[1] [5] [1] : tensor<9xi16> to tensor<5xi16>
  return %bytes, %shorts : tensor<13xi8>, tensor<5xi16>
}

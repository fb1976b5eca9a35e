// Truncation keeps the low bits.
func.func @main(%a: tensor<9xi32>) -> (tensor<9xi8>, tensor<9xi16>) {
  %bytes = arith.trunci %a : tensor<9xi32> to tensor<9xi8>
  %shorts = arith.trunci %a : tensor<9xi32> to tensor<9xi16>
  return %bytes, %shorts : tensor<9xi8>, tensor<9xi16>
}

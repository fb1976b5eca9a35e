// A fill between 32-bit words must leave its neighbours alone.
func.func @main(%a: tensor<19xi8>) -> tensor<19xi8> {
  %sevens = arith.constant dense<7> : tensor<9xi8>
  %patched = tensor.insert_slice %sevens into %a[1] [9] [1] : tensor<9xi8> into tensor<19xi8>
  return %patched : tensor<19xi8>
}

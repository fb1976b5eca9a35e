// An update between 32-bit words must leave its neighbours alone.
func.func @main(%a: tensor<19xi8>, %patch: tensor<6xi8>) -> tensor<19xi8> {
  %patched = tensor.insert_slice %patch into %a[5] [6] [1] : tensor<6xi8> into tensor<19xi8>
  return %patched : tensor<19xi8>
}

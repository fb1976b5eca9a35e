// Tensors that are unsigned in the signature keep that type.
func.func @main(%a: tensor<5xui8>, %b: tensor<3xui32>) -> (tensor<3xui8>, tensor<3xui32>) {
  %bytes = tensor.extract_slice %a[1] [3] [1] : tensor<5xui8> to tensor<3xui8>
  return %bytes, %b : tensor<3xui8>, tensor<3xui32>
}

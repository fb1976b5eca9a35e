// Reads and writes with strides.
func.func @main(%a: tensor<9x10xf32>, %patch: tensor<3x2xf32>)
    -> (tensor<4x3xf32>, tensor<9x10xf32>) {
  %picked = tensor.extract_slice %a[1, 2] [4, 3] [2, 3] : tensor<9x10xf32> to tensor<4x3xf32>
  %patched = tensor.insert_slice %patch into %a[2, 1] [3, 2] [3, 4]
      : tensor<3x2xf32> into tensor<9x10xf32>
  return %picked, %patched : tensor<4x3xf32>, tensor<9x10xf32>
}

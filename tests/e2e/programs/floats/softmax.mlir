// Softmax of each row.
func.func @main(%a: tensor<6x40xf32>) -> tensor<6x40xf32> {
  %rows_empty = tensor.empty() : tensor<6x40xf32>
  %rows = linalg.softmax dimension(1) ins(%a : tensor<6x40xf32>)
      outs(%rows_empty : tensor<6x40xf32>) -> tensor<6x40xf32>
  return %rows : tensor<6x40xf32>
}

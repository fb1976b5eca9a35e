// Scaled dot-product attention with two heads.
func.func @main(%query: tensor<2x12x16xf32>, %key: tensor<2x12x16xf32>,
                %value: tensor<2x12x16xf32>)
    -> tensor<2x12x16xf32> {
  %key_t_empty = tensor.empty() : tensor<2x16x12xf32>
  %key_t = linalg.transpose ins(%key : tensor<2x12x16xf32>)
      outs(%key_t_empty : tensor<2x16x12xf32>) permutation = [0, 2, 1]
  %scores_init = arith.constant dense<0.0> : tensor<2x12x12xf32>
  %scores = linalg.batch_matmul
      ins(%query, %key_t : tensor<2x12x16xf32>, tensor<2x16x12xf32>)
      outs(%scores_init : tensor<2x12x12xf32>) -> tensor<2x12x12xf32>
  %scale = arith.constant dense<0.25> : tensor<2x12x12xf32>
  %scaled = arith.mulf %scores, %scale : tensor<2x12x12xf32>
  %weights_empty = tensor.empty() : tensor<2x12x12xf32>
  %weights = linalg.softmax dimension(2) ins(%scaled : tensor<2x12x12xf32>)
      outs(%weights_empty : tensor<2x12x12xf32>) -> tensor<2x12x12xf32>
  %mixed_init = arith.constant dense<0.0> : tensor<2x12x16xf32>
  %mixed = linalg.batch_matmul
      ins(%weights, %value : tensor<2x12x12xf32>, tensor<2x12x16xf32>)
      outs(%mixed_init : tensor<2x12x16xf32>) -> tensor<2x12x16xf32>
  return %mixed : tensor<2x12x16xf32>
}

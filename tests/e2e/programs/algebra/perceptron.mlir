// Two dense layers and a softmax, whose temporaries share one allocation.
func.func @main(%x: tensor<4x24xf32>, %first: tensor<24x32xf32>, %second: tensor<32x10xf32>)
    -> tensor<4x10xf32> {
  %hidden_init = arith.constant dense<0.0> : tensor<4x32xf32>
  %hidden = linalg.matmul
      ins(%x, %first : tensor<4x24xf32>, tensor<24x32xf32>)
      outs(%hidden_init : tensor<4x32xf32>) -> tensor<4x32xf32>
  %active = math.tanh %hidden : tensor<4x32xf32>
  %scores_init = arith.constant dense<0.0> : tensor<4x10xf32>
  %scores = linalg.matmul
      ins(%active, %second : tensor<4x32xf32>, tensor<32x10xf32>)
      outs(%scores_init : tensor<4x10xf32>) -> tensor<4x10xf32>
  %classes_empty = tensor.empty() : tensor<4x10xf32>
  %classes = linalg.softmax dimension(1) ins(%scores : tensor<4x10xf32>)
      outs(%classes_empty : tensor<4x10xf32>) -> tensor<4x10xf32>
  return %classes : tensor<4x10xf32>
}

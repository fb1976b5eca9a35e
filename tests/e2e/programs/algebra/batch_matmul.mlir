// Several products at once.
func.func @main(%a: tensor<3x8x12xf32>, %b: tensor<3x12x5xf32>) -> tensor<3x8x5xf32> {
  %result_init = arith.constant dense<0.0> : tensor<3x8x5xf32>
  %result = linalg.batch_matmul
      ins(%a, %b : tensor<3x8x12xf32>, tensor<3x12x5xf32>)
      outs(%result_init : tensor<3x8x5xf32>) -> tensor<3x8x5xf32>
  return %result : tensor<3x8x5xf32>
}

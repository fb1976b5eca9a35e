// A product with sizes that tile evenly.
func.func @main(%a: tensor<64x128xf32>, %b: tensor<128x96xf32>) -> tensor<64x96xf32> {
  %result_init = arith.constant dense<0.0> : tensor<64x96xf32>
  %result = linalg.matmul
      ins(%a, %b : tensor<64x128xf32>, tensor<128x96xf32>)
      outs(%result_init : tensor<64x96xf32>) -> tensor<64x96xf32>
  return %result : tensor<64x96xf32>
}

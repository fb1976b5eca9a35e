// softmax(x · w), which `halvik demo` embeds. `build.sh` compiles it.
func.func @main(%x: tensor<32x64xf32>, %w: tensor<64x64xf32>) -> tensor<32x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<32x64xf32>
  %product = linalg.matmul ins(%x, %w : tensor<32x64xf32>, tensor<64x64xf32>)
                           outs(%zeros : tensor<32x64xf32>) -> tensor<32x64xf32>
  %empty = tensor.empty() : tensor<32x64xf32>
  %result = linalg.softmax dimension(1) ins(%product : tensor<32x64xf32>)
                           outs(%empty : tensor<32x64xf32>) -> tensor<32x64xf32>
  return %result : tensor<32x64xf32>
}

// A round trip through bfloat16 in memory; .npy files cannot hold that type.
func.func @main(%a: tensor<10xf32>) -> tensor<10xf32> {
  %narrow = arith.truncf %a : tensor<10xf32> to tensor<10xbf16>
  %stored = util.optimization_barrier %narrow : tensor<10xbf16>
  %wide = arith.extf %stored : tensor<10xbf16> to tensor<10xf32>
  return %wide : tensor<10xf32>
}

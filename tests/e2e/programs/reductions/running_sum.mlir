// A prefix sum along each row.
func.func @main(%a: tensor<4x15xf32>) -> tensor<4x15xf32> {
  %empty = tensor.empty() : tensor<4x15xf32>
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %scan:2 = iree_linalg_ext.scan dimension(1) inclusive(true) ins(%a : tensor<4x15xf32>)
      outs(%empty, %zeros : tensor<4x15xf32>, tensor<4xf32>) {
  ^bb0(%so_far: f32, %value: f32):
    %next = arith.addf %so_far, %value : f32
    iree_linalg_ext.yield %next : f32
  } -> tensor<4x15xf32>, tensor<4xf32>
  return %scan#0 : tensor<4x15xf32>
}

// A signed running minimum along each row.
func.func @main(%a: tensor<4x15xi32>) -> tensor<4x15xi32> {
  %empty = tensor.empty() : tensor<4x15xi32>
  %zeros = arith.constant dense<0> : tensor<4xi32>
  %scan:2 = iree_linalg_ext.scan dimension(1) inclusive(true) ins(%a : tensor<4x15xi32>)
      outs(%empty, %zeros : tensor<4x15xi32>, tensor<4xi32>) {
  ^bb0(%so_far: i32, %value: i32):
    %next = arith.minsi %so_far, %value : i32
    iree_linalg_ext.yield %next : i32
  } -> tensor<4x15xi32>, tensor<4xi32>
  return %scan#0 : tensor<4x15xi32>
}

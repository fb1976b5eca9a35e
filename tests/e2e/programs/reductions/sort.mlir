// Rows of signed integers, each in ascending order.
func.func @main(%a: tensor<3x25xi32>) -> tensor<3x25xi32> {
  %empty = tensor.empty() : tensor<3x25xi32>
  %sorted = iree_linalg_ext.sort dimension(1)
      ins(%a : tensor<3x25xi32>) outs(%empty : tensor<3x25xi32>) {
  ^bb0(%x: i32, %y: i32):
    %in_order = arith.cmpi sle, %x, %y : i32
    iree_linalg_ext.yield %in_order : i1
  } -> tensor<3x25xi32>
  return %sorted : tensor<3x25xi32>
}

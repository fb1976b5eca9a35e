// A weighted histogram: many updates of the same element.
func.func @main(%a: tensor<6xi32>, %weights: tensor<40xi32>, %bins: tensor<40xi32>)
    -> tensor<6xi32> {
  %result = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%weights, %bins : tensor<40xi32>, tensor<40xi32>) outs(%a : tensor<6xi32>) {
  ^bb0(%new: i32, %old: i32):
    %sum = arith.addi %new, %old : i32
    iree_linalg_ext.yield %sum : i32
  } -> tensor<6xi32>
  return %result : tensor<6xi32>
}

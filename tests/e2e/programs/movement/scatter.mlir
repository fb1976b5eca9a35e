// Rows replaced by number.
func.func @main(%a: tensor<10x4xf32>, %updates: tensor<3x4xf32>, %rows: tensor<3xi32>)
    -> tensor<10x4xf32> {
  %result = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)
      ins(%updates, %rows : tensor<3x4xf32>, tensor<3xi32>) outs(%a : tensor<10x4xf32>) {
  ^bb0(%new: f32, %old: f32):
    iree_linalg_ext.yield %new : f32
  } -> tensor<10x4xf32>
  return %result : tensor<10x4xf32>
}

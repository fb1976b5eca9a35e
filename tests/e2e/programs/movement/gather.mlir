// Rows of a table, by number.
func.func @main(%table: tensor<50x8xf32>, %rows: tensor<11xi32>) -> tensor<11x8xf32> {
  %empty = tensor.empty() : tensor<11x8xf32>
  %picked = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<11xi32>) outs(%empty : tensor<11x8xf32>) {
  ^bb0(%row: i32, %unused: f32):
    %i = arith.index_cast %row : i32 to index
    %j = linalg.index 1 : index
    %value = tensor.extract %table[%i, %j] : tensor<50x8xf32>
    linalg.yield %value : f32
  } -> tensor<11x8xf32>
  return %picked : tensor<11x8xf32>
}

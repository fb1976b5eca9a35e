// A 200 MB tensor, which is more than many GPUs can bind at once: one kernel writes it all, and
// another reads it at the given places.
func.func @main(%seed: tensor<i32>, %places: tensor<6xi32>) -> tensor<6xi32> {
  %large_empty = tensor.empty() : tensor<50000000xi32>
  %large = linalg.generic {
      indexing_maps = [affine_map<(i) -> ()>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%seed : tensor<i32>) outs(%large_empty : tensor<50000000xi32>) {
  ^bb0(%seed_i: i32, %unused: i32):
    %i = linalg.index 0 : index
    %position = arith.index_cast %i : index to i32
    %value = arith.xori %seed_i, %position : i32
    linalg.yield %value : i32
  } -> tensor<50000000xi32>
  // Without this the compiler would fuse the two, and never make the tensor.
  %kept = util.optimization_barrier %large : tensor<50000000xi32>
  %picked_empty = tensor.empty() : tensor<6xi32>
  %picked = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%places : tensor<6xi32>) outs(%picked_empty : tensor<6xi32>) {
  ^bb0(%place: i32, %unused: i32):
    %at = arith.index_cast %place : i32 to index
    %value = tensor.extract %kept[%at] : tensor<50000000xi32>
    linalg.yield %value : i32
  } -> tensor<6xi32>
  return %picked : tensor<6xi32>
}

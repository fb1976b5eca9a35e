// A scalar argument decides the result's length.
func.func @main(%count: i32) -> tensor<?xi32> {
  %length = arith.index_cast %count : i32 to index
  %numbers_empty = tensor.empty(%length) : tensor<?xi32>
  %numbers = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      outs(%numbers_empty : tensor<?xi32>) {
  ^bb0(%unused: i32):
    %i = linalg.index 0 : index
    %value = arith.index_cast %i : index to i32
    linalg.yield %value : i32
  } -> tensor<?xi32>
  return %numbers : tensor<?xi32>
}

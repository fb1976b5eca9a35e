// More workgroups than the 65,535 that Vulkan promises in one dimension.
func.func @main(%a: tensor<4500001xi32>) -> tensor<4500001xi32> {
  %numbered_empty = tensor.empty() : tensor<4500001xi32>
  %numbered = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%a : tensor<4500001xi32>) outs(%numbered_empty : tensor<4500001xi32>) {
  ^bb0(%a_i: i32, %unused: i32):
    %i = linalg.index 0 : index
    %position = arith.index_cast %i : index to i32
    %value = arith.addi %a_i, %position : i32
    linalg.yield %value : i32
  } -> tensor<4500001xi32>
  return %numbered : tensor<4500001xi32>
}

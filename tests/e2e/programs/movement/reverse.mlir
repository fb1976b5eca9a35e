// Each row backwards.
func.func @main(%a: tensor<4x9xf32>) -> tensor<4x9xf32> {
  %last = arith.constant 8 : index
  %reversed_empty = tensor.empty() : tensor<4x9xf32>
  %reversed = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      outs(%reversed_empty : tensor<4x9xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %mirrored = arith.subi %last, %j : index
    %value = tensor.extract %a[%i, %mirrored] : tensor<4x9xf32>
    linalg.yield %value : f32
  } -> tensor<4x9xf32>
  return %reversed : tensor<4x9xf32>
}

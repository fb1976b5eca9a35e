// Scalar arguments reach a kernel as push constants.
func.func @main(%a: tensor<10xf32>, %scale: f32, %shift: i32) -> tensor<10xf32> {
  %result_empty = tensor.empty() : tensor<10xf32>
  %result = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%a : tensor<10xf32>) outs(%result_empty : tensor<10xf32>) {
  ^bb0(%a_i: f32, %unused: f32):
    %offset = arith.sitofp %shift : i32 to f32
    %scaled = arith.mulf %a_i, %scale : f32
    %value = arith.addf %scaled, %offset : f32
    linalg.yield %value : f32
  } -> tensor<10xf32>
  return %result : tensor<10xf32>
}

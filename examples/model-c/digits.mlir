// Says which digit each 5x3 image shows: a linear layer, whose weights are the digits' own shapes,
// and a softmax. The result has ten probabilities for each image.
func.func @classify(%images: tensor<?x15xf32>) -> tensor<?x10xf32> {
  %weights = arith.constant dense<[
    [ 1.,  1.,  1.,  1., -1.,  1.,  1., -1.,  1.,  1., -1.,  1.,  1.,  1.,  1.],
    [-1.,  1., -1.,  1.,  1., -1., -1.,  1., -1., -1.,  1., -1.,  1.,  1.,  1.],
    [ 1.,  1.,  1., -1., -1.,  1.,  1.,  1.,  1.,  1., -1., -1.,  1.,  1.,  1.],
    [ 1.,  1.,  1., -1., -1.,  1., -1.,  1.,  1., -1., -1.,  1.,  1.,  1.,  1.],
    [ 1., -1.,  1.,  1., -1.,  1.,  1.,  1.,  1., -1., -1.,  1., -1., -1.,  1.],
    [ 1.,  1.,  1.,  1., -1., -1.,  1.,  1.,  1., -1., -1.,  1.,  1.,  1.,  1.],
    [ 1.,  1.,  1.,  1., -1., -1.,  1.,  1.,  1.,  1., -1.,  1.,  1.,  1.,  1.],
    [ 1.,  1.,  1., -1., -1.,  1., -1.,  1., -1., -1.,  1., -1., -1.,  1., -1.],
    [ 1.,  1.,  1.,  1., -1.,  1.,  1.,  1.,  1.,  1., -1.,  1.,  1.,  1.,  1.],
    [ 1.,  1.,  1.,  1., -1.,  1.,  1.,  1.,  1., -1., -1.,  1.,  1.,  1.,  1.]
  ]> : tensor<10x15xf32>
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %count = tensor.dim %images, %first : tensor<?x15xf32>
  %empty = tensor.empty(%count) : tensor<?x10xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x10xf32>) -> tensor<?x10xf32>
  %scores = linalg.matmul
      indexing_maps = [
        affine_map<(image, digit, pixel) -> (image, pixel)>,
        affine_map<(image, digit, pixel) -> (digit, pixel)>,
        affine_map<(image, digit, pixel) -> (image, digit)>
      ]
      ins(%images, %weights : tensor<?x15xf32>, tensor<10x15xf32>)
      outs(%zeros : tensor<?x10xf32>) -> tensor<?x10xf32>
  %probabilities = linalg.softmax dimension(1)
      ins(%scores : tensor<?x10xf32>) outs(%empty : tensor<?x10xf32>) -> tensor<?x10xf32>
  return %probabilities : tensor<?x10xf32>
}

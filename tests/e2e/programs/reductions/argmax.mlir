// The largest value of each row, and where it is.
func.func @main(%a: tensor<6x31xf32>) -> (tensor<6xf32>, tensor<6xi32>) {
  %lowest = arith.constant dense<0xFF800000> : tensor<6xf32>
  %first = arith.constant dense<0> : tensor<6xi32>
  %positions_empty = tensor.empty() : tensor<6x31xi32>
  %positions = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      outs(%positions_empty : tensor<6x31xi32>) {
  ^bb0(%unused: i32):
    %j = linalg.index 1 : index
    %column = arith.index_cast %j : index to i32
    linalg.yield %column : i32
  } -> tensor<6x31xi32>
  %best:2 = linalg.reduce ins(%a, %positions : tensor<6x31xf32>, tensor<6x31xi32>)
      outs(%lowest, %first : tensor<6xf32>, tensor<6xi32>) dimensions = [1]
    (%value: f32, %position: i32, %top: f32, %top_position: i32) {
      %better = arith.cmpf ogt, %value, %top : f32
      %new_top = arith.maximumf %value, %top : f32
      %new_position = arith.select %better, %position, %top_position : i32
      linalg.yield %new_top, %new_position : f32, i32
    }
  return %best#0, %best#1 : tensor<6xf32>, tensor<6xi32>
}

// A kernel that runs while the module loads, to fill a table.
util.global private @table : tensor<20xi32>

util.initializer {
  %squares_empty = tensor.empty() : tensor<20xi32>
  %squares = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      outs(%squares_empty : tensor<20xi32>) {
  ^bb0(%unused: i32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %square = arith.muli %n, %n : i32
    linalg.yield %square : i32
  } -> tensor<20xi32>
  util.global.store %squares, @table : tensor<20xi32>
  util.return
}

func.func @main(%a: tensor<20xi32>) -> tensor<20xi32> {
  %table = util.global.load @table : tensor<20xi32>
  %sum = arith.addi %a, %table : tensor<20xi32>
  return %sum : tensor<20xi32>
}

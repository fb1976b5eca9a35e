// A 4 MB table, which the compiler computes and stores in the module.
util.global private @table : tensor<1000000xi32>

util.initializer {
  %table_empty = tensor.empty() : tensor<1000000xi32>
  %table = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      outs(%table_empty : tensor<1000000xi32>) {
  ^bb0(%unused: i32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %square = arith.muli %n, %n : i32
    linalg.yield %square : i32
  } -> tensor<1000000xi32>
  util.global.store %table, @table : tensor<1000000xi32>
  util.return
}

func.func @main(%a: tensor<1000000xi32>) -> tensor<1000000xi32> {
  %table = util.global.load @table : tensor<1000000xi32>
  %sum = arith.addi %a, %table : tensor<1000000xi32>
  return %sum : tensor<1000000xi32>
}

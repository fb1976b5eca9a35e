// A fill whose pattern and length are arguments.
func.func @main(%value: i32, %count: i32) -> tensor<?xi8> {
  %length = arith.index_cast %count : i32 to index
  %byte = arith.trunci %value : i32 to i8
  %filled = flow.tensor.splat %byte : tensor<?xi8>{%length}
  return %filled : tensor<?xi8>
}

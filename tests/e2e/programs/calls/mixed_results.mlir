// Several results of different kinds.
func.func @main(%a: tensor<?xf32>, %b: tensor<2x2xi32>) -> (tensor<?xf32>, i32, tensor<2x2xi32>) {
  %negated = arith.negf %a : tensor<?xf32>
  %doubled = arith.addi %b, %b : tensor<2x2xi32>
  %axis_length = arith.constant 0 : index
  %length = tensor.dim %a, %axis_length : tensor<?xf32>
  %count = arith.index_cast %length : index to i32
  return %negated, %count, %doubled : tensor<?xf32>, i32, tensor<2x2xi32>
}

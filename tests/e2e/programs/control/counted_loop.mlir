// A loop that carries two tensors, as many times as the caller says.
func.func @main(%a: tensor<5xi32>, %b: tensor<5xi32>, %count: i32)
    -> (tensor<5xi32>, tensor<5xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = arith.index_cast %count : i32 to index
  %last:2 = scf.for %i = %c0 to %end step %c1 iter_args(%x = %a, %y = %b)
      -> (tensor<5xi32>, tensor<5xi32>) {
    %sum = arith.addi %x, %y : tensor<5xi32>
    scf.yield %y, %sum : tensor<5xi32>, tensor<5xi32>
  }
  return %last#0, %last#1 : tensor<5xi32>, tensor<5xi32>
}

// Sums, differences and products that overflow wrap around.
func.func @main(%a: tensor<19xi32>, %b: tensor<19xi32>)
    -> (tensor<19xi32>, tensor<19xi32>, tensor<19xi32>) {
  %addi = arith.addi %a, %b : tensor<19xi32>
  %subi = arith.subi %a, %b : tensor<19xi32>
  %muli = arith.muli %a, %b : tensor<19xi32>
  return %addi, %subi, %muli : tensor<19xi32>, tensor<19xi32>, tensor<19xi32>
}

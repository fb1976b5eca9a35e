// 64-bit integers that need all their bits.
func.func @main(%a: tensor<9xi64>, %b: tensor<9xi64>)
    -> (tensor<9xi64>, tensor<9xi64>, tensor<9xi64>) {
  %addi = arith.addi %a, %b : tensor<9xi64>
  %divsi = arith.divsi %a, %b : tensor<9xi64>
  %maxsi = arith.maxsi %a, %b : tensor<9xi64>
  return %addi, %divsi, %maxsi : tensor<9xi64>, tensor<9xi64>, tensor<9xi64>
}

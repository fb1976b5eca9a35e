// 64-bit integers with values that fit in 32 bits, as token ids do.
func.func @main(%a: tensor<9xi64>, %b: tensor<9xi64>) -> (tensor<9xi64>, tensor<9xi64>) {
  %addi = arith.addi %a, %b : tensor<9xi64>
  %muli = arith.muli %a, %b : tensor<9xi64>
  return %addi, %muli : tensor<9xi64>, tensor<9xi64>
}

// Six-byte buffers of 16-bit values.
func.func @main(%a: tensor<3xi16>, %b: tensor<3xi16>) -> (tensor<3xi16>, tensor<3xi16>) {
  %addi = arith.addi %a, %b : tensor<3xi16>
  %subi = arith.subi %a, %b : tensor<3xi16>
  return %addi, %subi : tensor<3xi16>, tensor<3xi16>
}

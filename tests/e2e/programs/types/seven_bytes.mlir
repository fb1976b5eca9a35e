// Buffers whose length is not a multiple of four bytes.
func.func @main(%a: tensor<7xi8>, %b: tensor<7xi8>) -> (tensor<7xi8>, tensor<7xi8>) {
  %addi = arith.addi %a, %b : tensor<7xi8>
  %muli = arith.muli %a, %b : tensor<7xi8>
  return %addi, %muli : tensor<7xi8>, tensor<7xi8>
}

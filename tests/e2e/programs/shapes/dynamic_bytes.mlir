// Buffers of any byte length.
func.func @main(%a: tensor<?xi8>, %b: tensor<?xi8>) -> tensor<?xi8> {
  %subi = arith.subi %a, %b : tensor<?xi8>
  return %subi : tensor<?xi8>
}

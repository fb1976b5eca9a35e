// Signed division of bytes, which a GPU has to unpack and sign-extend.
func.func @main(%a: tensor<20xi8>, %b: tensor<20xi8>) -> (tensor<20xi8>, tensor<20xi8>) {
  %divsi = arith.divsi %a, %b : tensor<20xi8>
  %remsi = arith.remsi %a, %b : tensor<20xi8>
  return %divsi, %remsi : tensor<20xi8>, tensor<20xi8>
}

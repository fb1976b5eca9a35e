// Signed division over a length that the call decides.
func.func @main(%a: tensor<?xi32>, %b: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %divsi = arith.divsi %a, %b : tensor<?xi32>
  %remsi = arith.remsi %a, %b : tensor<?xi32>
  return %divsi, %remsi : tensor<?xi32>, tensor<?xi32>
}

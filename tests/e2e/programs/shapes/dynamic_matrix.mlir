// Both dimensions come from the arguments, and may be zero.
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %mulf = arith.mulf %a, %b : tensor<?x?xf32>
  return %mulf : tensor<?x?xf32>
}

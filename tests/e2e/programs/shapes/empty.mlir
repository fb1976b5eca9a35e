// A shape that is known to hold nothing.
func.func @main(%a: tensor<0x5xf32>, %b: tensor<0x5xf32>) -> tensor<0x5xf32> {
  %addf = arith.addf %a, %b : tensor<0x5xf32>
  return %addf : tensor<0x5xf32>
}

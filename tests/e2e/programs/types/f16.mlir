// Half-precision arithmetic on an odd number of elements.
func.func @main(%a: tensor<11xf16>, %b: tensor<11xf16>) -> (tensor<11xf16>, tensor<11xf16>) {
  %addf = arith.addf %a, %b : tensor<11xf16>
  %mulf = arith.mulf %a, %b : tensor<11xf16>
  return %addf, %mulf : tensor<11xf16>, tensor<11xf16>
}

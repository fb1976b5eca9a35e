// Unsigned division, remainder, minimum and maximum.
func.func @main(%a: tensor<37xi32>, %b: tensor<37xi32>)
    -> (tensor<37xi32>, tensor<37xi32>, tensor<37xi32>, tensor<37xi32>) {
  %divui = arith.divui %a, %b : tensor<37xi32>
  %remui = arith.remui %a, %b : tensor<37xi32>
  %minui = arith.minui %a, %b : tensor<37xi32>
  %maxui = arith.maxui %a, %b : tensor<37xi32>
  return %divui, %remui, %minui, %maxui
      : tensor<37xi32>, tensor<37xi32>, tensor<37xi32>, tensor<37xi32>
}

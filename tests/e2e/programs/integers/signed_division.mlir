// Signed division rounds in three ways, which differ only for negative operands.
func.func @main(%a: tensor<37xi32>, %b: tensor<37xi32>)
    -> (tensor<37xi32>, tensor<37xi32>, tensor<37xi32>, tensor<37xi32>) {
  %divsi = arith.divsi %a, %b : tensor<37xi32>
  %remsi = arith.remsi %a, %b : tensor<37xi32>
  %floordivsi = arith.floordivsi %a, %b : tensor<37xi32>
  %ceildivsi = arith.ceildivsi %a, %b : tensor<37xi32>
  return %divsi, %remsi, %floordivsi, %ceildivsi
      : tensor<37xi32>, tensor<37xi32>, tensor<37xi32>, tensor<37xi32>
}

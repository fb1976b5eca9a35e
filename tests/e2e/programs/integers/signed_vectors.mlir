// Signed operations on a shape that GPU kernels handle four elements at a time.
func.func @main(%a: tensor<8x64xi32>, %b: tensor<8x64xi32>)
    -> (tensor<8x64xi32>, tensor<8x64xi32>, tensor<8x64xi32>, tensor<8x64xi32>, tensor<8x64xi32>,
        tensor<8x64xi32>) {
  %divsi = arith.divsi %a, %b : tensor<8x64xi32>
  %remsi = arith.remsi %a, %b : tensor<8x64xi32>
  %floordivsi = arith.floordivsi %a, %b : tensor<8x64xi32>
  %minsi = arith.minsi %a, %b : tensor<8x64xi32>
  %maxsi = arith.maxsi %a, %b : tensor<8x64xi32>
  %absi = math.absi %a : tensor<8x64xi32>
  return %divsi, %remsi, %floordivsi, %minsi, %maxsi, %absi
      : tensor<8x64xi32>, tensor<8x64xi32>, tensor<8x64xi32>, tensor<8x64xi32>, tensor<8x64xi32>,
        tensor<8x64xi32>
}

// Shifts, four elements at a time.
func.func @main(%a: tensor<8x64xi32>, %n: tensor<8x64xi32>)
    -> (tensor<8x64xi32>, tensor<8x64xi32>) {
  %shrsi = arith.shrsi %a, %n : tensor<8x64xi32>
  %shrui = arith.shrui %a, %n : tensor<8x64xi32>
  return %shrsi, %shrui : tensor<8x64xi32>, tensor<8x64xi32>
}

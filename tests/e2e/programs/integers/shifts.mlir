// Shifts: the arithmetic one keeps the sign, the logical one does not.
func.func @main(%a: tensor<41xi32>, %n: tensor<41xi32>)
    -> (tensor<41xi32>, tensor<41xi32>, tensor<41xi32>) {
  %shli = arith.shli %a, %n : tensor<41xi32>
  %shrsi = arith.shrsi %a, %n : tensor<41xi32>
  %shrui = arith.shrui %a, %n : tensor<41xi32>
  return %shli, %shrsi, %shrui : tensor<41xi32>, tensor<41xi32>, tensor<41xi32>
}

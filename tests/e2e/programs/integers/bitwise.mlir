// Bitwise operations, and a count of leading zeros.
func.func @main(%a: tensor<24xi32>, %b: tensor<24xi32>)
    -> (tensor<24xi32>, tensor<24xi32>, tensor<24xi32>, tensor<24xi32>) {
  %andi = arith.andi %a, %b : tensor<24xi32>
  %ori = arith.ori %a, %b : tensor<24xi32>
  %xori = arith.xori %a, %b : tensor<24xi32>
  %ctlz = math.ctlz %a : tensor<24xi32>
  return %andi, %ori, %xori, %ctlz : tensor<24xi32>, tensor<24xi32>, tensor<24xi32>, tensor<24xi32>
}

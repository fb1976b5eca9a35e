// Logic on booleans, stored a byte each.
func.func @main(%a: tensor<13xi1>, %b: tensor<13xi1>)
    -> (tensor<13xi1>, tensor<13xi1>, tensor<13xi1>) {
  %andi = arith.andi %a, %b : tensor<13xi1>
  %ori = arith.ori %a, %b : tensor<13xi1>
  %xori = arith.xori %a, %b : tensor<13xi1>
  return %andi, %ori, %xori : tensor<13xi1>, tensor<13xi1>, tensor<13xi1>
}

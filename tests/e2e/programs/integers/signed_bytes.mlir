// The sign of a byte survives unpacking: shifts, extremes and a comparison.
func.func @main(%a: tensor<24xi8>, %n: tensor<24xi8>)
    -> (tensor<24xi8>, tensor<24xi8>, tensor<24xi8>, tensor<24xi1>) {
  %shrsi = arith.shrsi %a, %n : tensor<24xi8>
  %minsi = arith.minsi %a, %n : tensor<24xi8>
  %maxsi = arith.maxsi %a, %n : tensor<24xi8>
  %slt = arith.cmpi slt, %a, %n : tensor<24xi8>
  return %shrsi, %minsi, %maxsi, %slt : tensor<24xi8>, tensor<24xi8>, tensor<24xi8>, tensor<24xi1>
}

// Unordered comparisons are true when either side is NaN.
func.func @main(%a: tensor<49xf32>, %b: tensor<49xf32>)
    -> (tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>,
        tensor<49xi1>) {
  %ueq = arith.cmpf ueq, %a, %b : tensor<49xf32>
  %une = arith.cmpf une, %a, %b : tensor<49xf32>
  %ult = arith.cmpf ult, %a, %b : tensor<49xf32>
  %ule = arith.cmpf ule, %a, %b : tensor<49xf32>
  %ugt = arith.cmpf ugt, %a, %b : tensor<49xf32>
  %uge = arith.cmpf uge, %a, %b : tensor<49xf32>
  %uno = arith.cmpf uno, %a, %b : tensor<49xf32>
  return %ueq, %une, %ult, %ule, %ugt, %uge, %uno
      : tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>,
        tensor<49xi1>
}

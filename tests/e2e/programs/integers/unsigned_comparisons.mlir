// Unsigned comparisons, where a set top bit means large.
func.func @main(%a: tensor<33xi32>, %b: tensor<33xi32>)
    -> (tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>) {
  %ult = arith.cmpi ult, %a, %b : tensor<33xi32>
  %ule = arith.cmpi ule, %a, %b : tensor<33xi32>
  %ugt = arith.cmpi ugt, %a, %b : tensor<33xi32>
  %uge = arith.cmpi uge, %a, %b : tensor<33xi32>
  return %ult, %ule, %ugt, %uge : tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>
}

// Every signed comparison.
func.func @main(%a: tensor<33xi32>, %b: tensor<33xi32>)
    -> (tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>) {
  %eq = arith.cmpi eq, %a, %b : tensor<33xi32>
  %ne = arith.cmpi ne, %a, %b : tensor<33xi32>
  %slt = arith.cmpi slt, %a, %b : tensor<33xi32>
  %sle = arith.cmpi sle, %a, %b : tensor<33xi32>
  %sgt = arith.cmpi sgt, %a, %b : tensor<33xi32>
  %sge = arith.cmpi sge, %a, %b : tensor<33xi32>
  return %eq, %ne, %slt, %sle, %sgt, %sge
      : tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>, tensor<33xi1>
}

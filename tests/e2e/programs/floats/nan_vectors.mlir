// Choices that depend on NaN, four elements at a time.
func.func @main(%a: tensor<8x64xf32>, %b: tensor<8x64xf32>)
    -> (tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>,
        tensor<8x64xf32>, tensor<8x64xf32>) {
  %ult = arith.cmpf ult, %a, %b : tensor<8x64xf32>
  %if_ult = arith.select %ult, %a, %b : tensor<8x64xi1>, tensor<8x64xf32>
  %uge = arith.cmpf uge, %a, %b : tensor<8x64xf32>
  %if_uge = arith.select %uge, %a, %b : tensor<8x64xi1>, tensor<8x64xf32>
  %une = arith.cmpf une, %a, %b : tensor<8x64xf32>
  %if_une = arith.select %une, %a, %b : tensor<8x64xi1>, tensor<8x64xf32>
  %ueq = arith.cmpf ueq, %a, %b : tensor<8x64xf32>
  %if_ueq = arith.select %ueq, %a, %b : tensor<8x64xi1>, tensor<8x64xf32>
  %uno = arith.cmpf uno, %a, %b : tensor<8x64xf32>
  %if_uno = arith.select %uno, %a, %b : tensor<8x64xi1>, tensor<8x64xf32>
  %larger = arith.maximumf %a, %b : tensor<8x64xf32>
  %smaller = arith.minnumf %a, %b : tensor<8x64xf32>
  return %if_ult, %if_uge, %if_une, %if_ueq, %if_uno, %larger, %smaller
      : tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>, tensor<8x64xf32>,
        tensor<8x64xf32>, tensor<8x64xf32>
}

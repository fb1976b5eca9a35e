// Ordered comparisons are false when either side is NaN.
func.func @main(%a: tensor<49xf32>, %b: tensor<49xf32>)
    -> (tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>,
        tensor<49xi1>) {
  %oeq = arith.cmpf oeq, %a, %b : tensor<49xf32>
  %one = arith.cmpf one, %a, %b : tensor<49xf32>
  %olt = arith.cmpf olt, %a, %b : tensor<49xf32>
  %ole = arith.cmpf ole, %a, %b : tensor<49xf32>
  %ogt = arith.cmpf ogt, %a, %b : tensor<49xf32>
  %oge = arith.cmpf oge, %a, %b : tensor<49xf32>
  %ord = arith.cmpf ord, %a, %b : tensor<49xf32>
  return %oeq, %one, %olt, %ole, %ogt, %oge, %ord
      : tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>, tensor<49xi1>,
        tensor<49xi1>
}

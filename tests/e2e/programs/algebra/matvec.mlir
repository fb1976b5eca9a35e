// A matrix times a vector.
func.func @main(%a: tensor<19x33xf32>, %b: tensor<33xf32>) -> tensor<19xf32> {
  %result_init = arith.constant dense<0.0> : tensor<19xf32>
  %result = linalg.matvec
      ins(%a, %b : tensor<19x33xf32>, tensor<33xf32>)
      outs(%result_init : tensor<19xf32>) -> tensor<19xf32>
  return %result : tensor<19xf32>
}

// Rows long enough for a whole workgroup to share each one.
func.func @main(%a: tensor<4x4096xf32>) -> tensor<4xf32> {
  %sums_init = arith.constant dense<0.0> : tensor<4xf32>
  %sums = linalg.reduce { arith.addf } ins(%a : tensor<4x4096xf32>)
      outs(%sums_init : tensor<4xf32>) dimensions = [1]
  return %sums : tensor<4xf32>
}

// A product with prime sizes.
func.func @main(%a: tensor<13x29xf32>, %b: tensor<29x7xf32>) -> tensor<13x7xf32> {
  %result_init = arith.constant dense<0.0> : tensor<13x7xf32>
  %result = linalg.matmul
      ins(%a, %b : tensor<13x29xf32>, tensor<29x7xf32>)
      outs(%result_init : tensor<13x7xf32>) -> tensor<13x7xf32>
  return %result : tensor<13x7xf32>
}

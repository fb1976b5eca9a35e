// Signed bytes, accumulated in 32 bits.
func.func @main(%a: tensor<6x20xi8>, %b: tensor<20x9xi8>) -> tensor<6x9xi32> {
  %result_init = arith.constant dense<0> : tensor<6x9xi32>
  %result = linalg.matmul
      ins(%a, %b : tensor<6x20xi8>, tensor<20x9xi8>)
      outs(%result_init : tensor<6x9xi32>) -> tensor<6x9xi32>
  return %result : tensor<6x9xi32>
}

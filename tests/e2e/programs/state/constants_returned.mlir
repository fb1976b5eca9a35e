// Constants of odd sizes, packed side by side and returned as they are.
func.func @main() -> (tensor<5xi8>, tensor<3xi16>, tensor<2x2xf32>) {
  %bytes = arith.constant dense<[1, -2, 3, -4, 5]> : tensor<5xi8>
  %shorts = arith.constant dense<[300, -400, 500]> : tensor<3xi16>
  %floats = arith.constant dense<[[0.5, 1.5], [2.5, -3.5]]> : tensor<2x2xf32>
  return %bytes, %shorts, %floats : tensor<5xi8>, tensor<3xi16>, tensor<2x2xf32>
}

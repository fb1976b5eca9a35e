// Products of complex numbers.
func.func @main(%a: tensor<5xcomplex<f32>>, %b: tensor<5xcomplex<f32>>) -> tensor<5xcomplex<f32>> {
  %product = stablehlo.multiply %a, %b : tensor<5xcomplex<f32>>
  return %product : tensor<5xcomplex<f32>>
}

// A Fourier transform of real numbers, in one dispatch for each stage.
func.func @main(%a: tensor<32xf32>) -> (tensor<17xf32>, tensor<17xf32>) {
  %spectrum = stablehlo.fft %a, type = RFFT, length = [32]
      : (tensor<32xf32>) -> tensor<17xcomplex<f32>>
  %real = stablehlo.real %spectrum : (tensor<17xcomplex<f32>>) -> tensor<17xf32>
  %imaginary = stablehlo.imag %spectrum : (tensor<17xcomplex<f32>>) -> tensor<17xf32>
  return %real, %imaginary : tensor<17xf32>, tensor<17xf32>
}

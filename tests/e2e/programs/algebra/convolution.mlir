// A strided convolution, channels last.
func.func @main(%a: tensor<1x11x11x3xf32>, %b: tensor<3x3x3x4xf32>) -> tensor<1x5x5x4xf32> {
  %result_init = arith.constant dense<0.0> : tensor<1x5x5x4xf32>
  %result = linalg.conv_2d_nhwc_hwcf
      {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%a, %b : tensor<1x11x11x3xf32>, tensor<3x3x3x4xf32>)
      outs(%result_init : tensor<1x5x5x4xf32>) -> tensor<1x5x5x4xf32>
  return %result : tensor<1x5x5x4xf32>
}

// A dilated convolution, channels first.
func.func @main(%a: tensor<2x2x9x9xf32>, %b: tensor<3x2x3x3xf32>) -> tensor<2x3x5x5xf32> {
  %result_init = arith.constant dense<0.0> : tensor<2x3x5x5xf32>
  %result = linalg.conv_2d_nchw_fchw
      {strides = dense<1> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}
      ins(%a, %b : tensor<2x2x9x9xf32>, tensor<3x2x3x3xf32>)
      outs(%result_init : tensor<2x3x5x5xf32>) -> tensor<2x3x5x5xf32>
  return %result : tensor<2x3x5x5xf32>
}

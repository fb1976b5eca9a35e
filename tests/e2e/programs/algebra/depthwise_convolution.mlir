// One filter for each channel.
func.func @main(%a: tensor<1x7x7x4xf32>, %b: tensor<3x3x4xf32>) -> tensor<1x5x5x4xf32> {
  %result_init = arith.constant dense<0.0> : tensor<1x5x5x4xf32>
  %result = linalg.depthwise_conv_2d_nhwc_hwc
      {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%a, %b : tensor<1x7x7x4xf32>, tensor<3x3x4xf32>)
      outs(%result_init : tensor<1x5x5x4xf32>) -> tensor<1x5x5x4xf32>
  return %result : tensor<1x5x5x4xf32>
}

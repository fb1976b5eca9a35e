// Maximum and sum pooling of floats, and signed maximum pooling.
func.func @main(%a: tensor<1x8x8x3xf32>, %b: tensor<1x8x8x3xi32>)
    -> (tensor<1x4x4x3xf32>, tensor<1x4x4x3xf32>, tensor<1x4x4x3xi32>) {
  %window = tensor.empty() : tensor<2x2xf32>
  %largest_init = arith.constant dense<0xFF800000> : tensor<1x4x4x3xf32>
  %largest = linalg.pooling_nhwc_max
      {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%a, %window : tensor<1x8x8x3xf32>, tensor<2x2xf32>)
      outs(%largest_init : tensor<1x4x4x3xf32>) -> tensor<1x4x4x3xf32>
  %sums_init = arith.constant dense<0.0> : tensor<1x4x4x3xf32>
  %sums = linalg.pooling_nhwc_sum
      {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%a, %window : tensor<1x8x8x3xf32>, tensor<2x2xf32>)
      outs(%sums_init : tensor<1x4x4x3xf32>) -> tensor<1x4x4x3xf32>
  %signed_init = arith.constant dense<-2147483648> : tensor<1x4x4x3xi32>
  %signed = linalg.pooling_nhwc_max
      {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%b, %window : tensor<1x8x8x3xi32>, tensor<2x2xf32>)
      outs(%signed_init : tensor<1x4x4x3xi32>) -> tensor<1x4x4x3xi32>
  return %largest, %sums, %signed : tensor<1x4x4x3xf32>, tensor<1x4x4x3xf32>, tensor<1x4x4x3xi32>
}

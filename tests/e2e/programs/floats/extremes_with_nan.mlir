// `minimum` and `maximum` pass a NaN on; `minnum` and `maxnum` drop it.
func.func @main(%a: tensor<49xf32>, %b: tensor<49xf32>)
    -> (tensor<49xf32>, tensor<49xf32>, tensor<49xf32>, tensor<49xf32>) {
  %minimumf = arith.minimumf %a, %b : tensor<49xf32>
  %maximumf = arith.maximumf %a, %b : tensor<49xf32>
  %minnumf = arith.minnumf %a, %b : tensor<49xf32>
  %maxnumf = arith.maxnumf %a, %b : tensor<49xf32>
  return %minimumf, %maximumf, %minnumf, %maxnumf
      : tensor<49xf32>, tensor<49xf32>, tensor<49xf32>, tensor<49xf32>
}

// Infinity and NaN as constants inside kernels.
func.func @main(%a: tensor<7xf32>) -> (tensor<7xi1>, tensor<7xf32>) {
  %infinity = arith.constant dense<0x7F800000> : tensor<7xf32>
  %nan = arith.constant dense<0x7FC00000> : tensor<7xf32>
  %zero = arith.constant dense<0.0> : tensor<7xf32>
  %magnitude = math.absf %a : tensor<7xf32>
  %finite = arith.cmpf olt, %magnitude, %infinity : tensor<7xf32>
  %positive = arith.cmpf ugt, %a, %zero : tensor<7xf32>
  %masked = arith.select %positive, %a, %nan : tensor<7xi1>, tensor<7xf32>
  return %finite, %masked : tensor<7xi1>, tensor<7xf32>
}

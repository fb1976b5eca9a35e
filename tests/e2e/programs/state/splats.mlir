// Fills with patterns of one, two, four and eight bytes.
func.func @main() -> (tensor<7xi8>, tensor<5xi16>, tensor<300x11xf32>, tensor<3xi64>) {
  %bytes = arith.constant dense<-3> : tensor<7xi8>
  %shorts = arith.constant dense<-1234> : tensor<5xi16>
  %floats = arith.constant dense<2.5> : tensor<300x11xf32>
  %longs = arith.constant dense<81985529216486895> : tensor<3xi64>
  return %bytes, %shorts, %floats, %longs
      : tensor<7xi8>, tensor<5xi16>, tensor<300x11xf32>, tensor<3xi64>
}

// The host writes one element of a tensor.
func.func @main(%a: tensor<7xi32>, %position: i32, %value: i32) -> tensor<7xi32> {
  %i = arith.index_cast %position : i32 to index
  %stored = tensor.insert %value into %a[%i] : tensor<7xi32>
  return %stored : tensor<7xi32>
}

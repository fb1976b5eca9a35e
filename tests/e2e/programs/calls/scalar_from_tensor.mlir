// A scalar result that is read back from the device.
func.func @main(%a: tensor<8xi32>, %position: i32) -> i32 {
  %squares = arith.muli %a, %a : tensor<8xi32>
  %i = arith.index_cast %position : i32 to index
  %value = tensor.extract %squares[%i] : tensor<8xi32>
  return %value : i32
}

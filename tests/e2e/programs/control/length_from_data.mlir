// The result's length is an element of a tensor.
func.func @main(%a: tensor<12xf32>, %count: tensor<i32>) -> tensor<?xf32> {
  %value = tensor.extract %count[] : tensor<i32>
  %length = arith.index_cast %value : i32 to index
  %head = tensor.extract_slice %a[0] [%length] [1] : tensor<12xf32> to tensor<?xf32>
  return %head : tensor<?xf32>
}

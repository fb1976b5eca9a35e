// A copy from one offset to another, both chosen by the caller.
func.func @main(%a: tensor<21xi8>, %b: tensor<21xi8>, %from: i32, %to: i32) -> tensor<21xi8> {
  %source = arith.index_cast %from : i32 to index
  %target = arith.index_cast %to : i32 to index
  %window = tensor.extract_slice %a[%source] [6] [1] : tensor<21xi8> to tensor<6xi8>
  %patched = tensor.insert_slice %window into %b[%target] [6] [1]
      : tensor<6xi8> into tensor<21xi8>
  return %patched : tensor<21xi8>
}

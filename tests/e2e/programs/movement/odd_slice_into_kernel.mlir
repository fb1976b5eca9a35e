// A kernel reads two windows of one buffer, at odd byte offsets.
func.func @main(%a: tensor<23xi8>) -> tensor<9xi8> {
  %left = tensor.extract_slice %a[1] [9] [1] : tensor<23xi8> to tensor<9xi8>
  %right = tensor.extract_slice %a[11] [9] [1] : tensor<23xi8> to tensor<9xi8>
  %sum = arith.addi %left, %right : tensor<9xi8>
  return %sum : tensor<9xi8>
}

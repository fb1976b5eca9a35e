// Conversion rounds towards zero; a bitcast changes nothing.
func.func @main(%a: tensor<21xf32>, %b: tensor<21xf32>)
    -> (tensor<21xi32>, tensor<21xi8>, tensor<21xi32>, tensor<21xi32>) {
  %signed = arith.fptosi %a : tensor<21xf32> to tensor<21xi32>
  %bytes = arith.fptosi %a : tensor<21xf32> to tensor<21xi8>
  %unsigned = arith.fptoui %b : tensor<21xf32> to tensor<21xi32>
  %bits = arith.bitcast %a : tensor<21xf32> to tensor<21xi32>
  return %signed, %bytes, %unsigned, %bits
      : tensor<21xi32>, tensor<21xi8>, tensor<21xi32>, tensor<21xi32>
}

// The same bits read as signed and as unsigned numbers.
func.func @main(%a: tensor<21xi32>, %b: tensor<21xi8>)
    -> (tensor<21xf32>, tensor<21xf32>, tensor<21xf32>) {
  %signed = arith.sitofp %a : tensor<21xi32> to tensor<21xf32>
  %unsigned = arith.uitofp %a : tensor<21xi32> to tensor<21xf32>
  %bytes = arith.sitofp %b : tensor<21xi8> to tensor<21xf32>
  return %signed, %unsigned, %bytes : tensor<21xf32>, tensor<21xf32>, tensor<21xf32>
}

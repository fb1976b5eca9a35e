// Sign and zero extension.
func.func @main(%a: tensor<9xi8>, %b: tensor<9xi16>, %c: tensor<9xi1>)
    -> (tensor<9xi32>, tensor<9xi32>, tensor<9xi32>, tensor<9xi32>, tensor<9xi32>) {
  %signed8 = arith.extsi %a : tensor<9xi8> to tensor<9xi32>
  %unsigned8 = arith.extui %a : tensor<9xi8> to tensor<9xi32>
  %signed16 = arith.extsi %b : tensor<9xi16> to tensor<9xi32>
  %unsigned16 = arith.extui %b : tensor<9xi16> to tensor<9xi32>
  %flags = arith.extui %c : tensor<9xi1> to tensor<9xi32>
  return %signed8, %unsigned8, %signed16, %unsigned16, %flags
      : tensor<9xi32>, tensor<9xi32>, tensor<9xi32>, tensor<9xi32>, tensor<9xi32>
}

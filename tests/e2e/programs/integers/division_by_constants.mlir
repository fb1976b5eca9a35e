// Signed division by constants, which compilers turn into shifts and products.
func.func @main(%a: tensor<48xi32>) -> (tensor<48xi32>, tensor<48xi32>, tensor<48xi32>) {
  %eight = arith.constant dense<8> : tensor<48xi32>
  %minus_seven = arith.constant dense<-7> : tensor<48xi32>
  %eighth = arith.divsi %a, %eight : tensor<48xi32>
  %seventh = arith.divsi %a, %minus_seven : tensor<48xi32>
  %rest = arith.remsi %a, %minus_seven : tensor<48xi32>
  return %eighth, %seventh, %rest : tensor<48xi32>, tensor<48xi32>, tensor<48xi32>
}

// The four largest values of each row, and where they are.
func.func @main(%a: tensor<3x30xf32>) -> (tensor<3x4xf32>, tensor<3x4xi32>) {
  %lowest = arith.constant dense<0xFF800000> : tensor<3x4xf32>
  %first = arith.constant dense<0> : tensor<3x4xi32>
  %top:2 = iree_linalg_ext.topk dimension(1) ins(%a : tensor<3x30xf32>)
      outs(%lowest, %first : tensor<3x4xf32>, tensor<3x4xi32>) {
  ^bb0(%x: f32, %y: f32):
    %in_order = arith.cmpf ogt, %x, %y : f32
    iree_linalg_ext.yield %in_order : i1
  } -> tensor<3x4xf32>, tensor<3x4xi32>
  return %top#0, %top#1 : tensor<3x4xf32>, tensor<3x4xi32>
}

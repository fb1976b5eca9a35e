// The carry of a sum and the high halves of products.
func.func @main(%a: tensor<12xi32>, %b: tensor<12xi32>)
    -> (tensor<12xi1>, tensor<12xi32>, tensor<12xi32>) {
  %sum, %carry = arith.addui_extended %a, %b : tensor<12xi32>, tensor<12xi1>
  %low, %high = arith.mului_extended %a, %b : tensor<12xi32>
  %signed_low, %signed_high = arith.mulsi_extended %a, %b : tensor<12xi32>
  return %carry, %high, %signed_high : tensor<12xi1>, tensor<12xi32>, tensor<12xi32>
}

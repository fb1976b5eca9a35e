// Two exported functions, of which the caller names the second; it calls a private one.
func.func private @double(%a: tensor<4xi32>) -> tensor<4xi32>
    attributes {inlining_policy = #util.inline.never} {
  %sum = arith.addi %a, %a : tensor<4xi32>
  return %sum : tensor<4xi32>
}

func.func @twice(%a: tensor<4xi32>) -> tensor<4xi32> {
  %result = func.call @double(%a) : (tensor<4xi32>) -> tensor<4xi32>
  return %result : tensor<4xi32>
}

func.func @four_times(%a: tensor<4xi32>) -> tensor<4xi32> {
  %half = func.call @double(%a) : (tensor<4xi32>) -> tensor<4xi32>
  %result = func.call @double(%half) : (tensor<4xi32>) -> tensor<4xi32>
  return %result : tensor<4xi32>
}

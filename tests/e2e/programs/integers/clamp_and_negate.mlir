// A signed clamp, and a subtraction from zero.
func.func @main(%a: tensor<30xi32>) -> (tensor<30xi32>, tensor<30xi32>) {
  %low = arith.constant dense<-20> : tensor<30xi32>
  %high = arith.constant dense<35> : tensor<30xi32>
  %zero = arith.constant dense<0> : tensor<30xi32>
  %raised = arith.maxsi %a, %low : tensor<30xi32>
  %clamped = arith.minsi %raised, %high : tensor<30xi32>
  %negated = arith.subi %zero, %a : tensor<30xi32>
  return %clamped, %negated : tensor<30xi32>, tensor<30xi32>
}

// The host reads a sum back to choose a branch.
func.func @main(%a: tensor<9xf32>) -> tensor<9xf32> {
  %sum_init = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%a : tensor<9xf32>)
      outs(%sum_init : tensor<f32>) dimensions = [0]
  %total = tensor.extract %sum[] : tensor<f32>
  %zero = arith.constant 0.0 : f32
  %positive = arith.cmpf ogt, %total, %zero : f32
  %result = scf.if %positive -> tensor<9xf32> {
    %square = arith.mulf %a, %a : tensor<9xf32>
    scf.yield %square : tensor<9xf32>
  } else {
    %negated = arith.negf %a : tensor<9xf32>
    scf.yield %negated : tensor<9xf32>
  }
  return %result : tensor<9xf32>
}

// A hundred dispatches, each of which needs the one before.
func.func @main(%a: tensor<16x16xf32>, %step: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  %result = scf.for %i = %c0 to %c100 step %c1 iter_args(%m = %a) -> tensor<16x16xf32> {
    %next_init = arith.constant dense<0.0> : tensor<16x16xf32>
    %next = linalg.matmul
        ins(%m, %step : tensor<16x16xf32>, tensor<16x16xf32>)
        outs(%next_init : tensor<16x16xf32>) -> tensor<16x16xf32>
    scf.yield %next : tensor<16x16xf32>
  }
  return %result : tensor<16x16xf32>
}

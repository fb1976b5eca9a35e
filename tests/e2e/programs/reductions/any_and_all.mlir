// Reductions of booleans.
func.func @main(%a: tensor<13x3xi1>) -> (tensor<13xi1>, tensor<3xi1>) {
  %any_init = arith.constant dense<false> : tensor<13xi1>
  %any = linalg.reduce { arith.ori } ins(%a : tensor<13x3xi1>)
      outs(%any_init : tensor<13xi1>) dimensions = [1]
  %all_init = arith.constant dense<true> : tensor<3xi1>
  %all = linalg.reduce { arith.andi } ins(%a : tensor<13x3xi1>)
      outs(%all_init : tensor<3xi1>) dimensions = [0]
  return %any, %all : tensor<13xi1>, tensor<3xi1>
}

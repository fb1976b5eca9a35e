// Sums along each axis, and of everything.
func.func @main(%a: tensor<37x129xf32>) -> (tensor<37xf32>, tensor<129xf32>, tensor<f32>) {
  %rows_init = arith.constant dense<0.0> : tensor<37xf32>
  %rows = linalg.reduce { arith.addf } ins(%a : tensor<37x129xf32>)
      outs(%rows_init : tensor<37xf32>) dimensions = [1]
  %columns_init = arith.constant dense<0.0> : tensor<129xf32>
  %columns = linalg.reduce { arith.addf } ins(%a : tensor<37x129xf32>)
      outs(%columns_init : tensor<129xf32>) dimensions = [0]
  %all_init = arith.constant dense<0.0> : tensor<f32>
  %all = linalg.reduce { arith.addf } ins(%a : tensor<37x129xf32>)
      outs(%all_init : tensor<f32>) dimensions = [0, 1]
  return %rows, %columns, %all : tensor<37xf32>, tensor<129xf32>, tensor<f32>
}

// A reduction whose length may be zero.
func.func @main(%a: tensor<?x?xf32>) -> tensor<?xf32> {
  %axis_rows = arith.constant 0 : index
  %rows = tensor.dim %a, %axis_rows : tensor<?x?xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%rows) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %sums = linalg.reduce { arith.addf } ins(%a : tensor<?x?xf32>)
      outs(%zeros : tensor<?xf32>) dimensions = [1]
  return %sums : tensor<?xf32>
}

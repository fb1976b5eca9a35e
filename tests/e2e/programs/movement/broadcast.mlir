// A vector repeated along two new axes.
func.func @main(%a: tensor<5xf32>) -> tensor<3x5x4xf32> {
  %empty = tensor.empty() : tensor<3x5x4xf32>
  %spread = linalg.broadcast ins(%a : tensor<5xf32>) outs(%empty : tensor<3x5x4xf32>)
      dimensions = [0, 2]
  return %spread : tensor<3x5x4xf32>
}

// A new shape over the same bytes, with no kernel at all.
func.func @main(%a: tensor<?x3x2xi32>) -> tensor<?xi32> {
  %flat = tensor.collapse_shape %a [[0, 1, 2]] : tensor<?x3x2xi32> into tensor<?xi32>
  return %flat : tensor<?xi32>
}

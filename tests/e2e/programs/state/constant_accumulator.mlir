// The compiler has this kernel write to the constant's own memory.
func.func @main(%a: tensor<3x4xi32>, %b: tensor<4xi32>) -> tensor<3xi32> {
  %start = util.unfoldable_constant dense<[1, 2, 3]> : tensor<3xi32>
  %sum = linalg.matvec ins(%a, %b : tensor<3x4xi32>, tensor<4xi32>)
      outs(%start : tensor<3xi32>) -> tensor<3xi32>
  return %sum : tensor<3xi32>
}

// A parameter that takes several pieces to copy.
util.global private @table = #flow.parameter.named<"table"> : tensor<9000001xi32>

func.func @main() -> tensor<9000001xi32> {
  %table = util.global.load @table : tensor<9000001xi32>
  return %table : tensor<9000001xi32>
}

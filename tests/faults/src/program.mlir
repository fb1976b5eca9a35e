util.global private @scale = #flow.parameter.named<"model"::"scale"> : tensor<16xi32>
util.global private @shift = #flow.parameter.named<"model"::"shift"> : tensor<16xi32>
util.global private mutable @total = dense<0> : tensor<1xi32>

#element = affine_map<(row, column) -> (row, column)>
#column = affine_map<(row, column) -> (column)>

// Each element times its column's scale, plus its column's shift and sum. The sums are a transient.
func.func @mix(%x: tensor<?x16xi32>) -> tensor<?x16xi32> {
  %scale = util.global.load @scale : tensor<16xi32>
  %shift = util.global.load @shift : tensor<16xi32>
  %reduced = linalg.reduce { arith.addi } ins(%x : tensor<?x16xi32>) outs(%shift : tensor<16xi32>) dimensions = [0]
  %sums = util.optimization_barrier %reduced : tensor<16xi32>
  %y = linalg.generic {indexing_maps = [#column, #column, #element], iterator_types = ["parallel", "parallel"]}
      ins(%scale, %sums : tensor<16xi32>, tensor<16xi32>) outs(%x : tensor<?x16xi32>) {
  ^bb0(%factor: i32, %sum: i32, %value: i32):
    %product = arith.muli %value, %factor : i32
    %result = arith.addi %product, %sum : i32
    linalg.yield %result : i32
  } -> tensor<?x16xi32>
  return %y : tensor<?x16xi32>
}

func.func @count(%x: tensor<1xi32>) -> tensor<1xi32> {
  %old = util.global.load @total : tensor<1xi32>
  %new = arith.addi %old, %x : tensor<1xi32>
  util.global.store %new, @total : tensor<1xi32>
  return %new : tensor<1xi32>
}

func.func @narrow(%bytes: tensor<7xi8>, %shorts: tensor<3xi16>, %words: tensor<13xi32>)
    -> (tensor<7xi8>, tensor<3xi16>, tensor<13xi1>) {
  %zero = arith.constant dense<0> : tensor<13xi32>
  %a = arith.addi %bytes, %bytes : tensor<7xi8>
  %b = arith.addi %shorts, %shorts : tensor<3xi16>
  %c = arith.cmpi slt, %words, %zero : tensor<13xi32>
  return %a, %b, %c : tensor<7xi8>, tensor<3xi16>, tensor<13xi1>
}

func.func @divide(%a: i32, %b: i32) -> i32 {
  %c = arith.divsi %a, %b : i32
  return %c : i32
}

func.func @add(%a: f32, %b: f32) -> f32 {
  %c = arith.addf %a, %b : f32
  return %c : f32
}

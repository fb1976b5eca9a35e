// Globals keep what one call of a function stored for the next.
util.global private mutable @total = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
util.global private mutable @calls = 10 : i32

func.func private @accumulate(%a: tensor<4xf32>) attributes {inlining_policy = #util.inline.never} {
  %total = util.global.load @total : tensor<4xf32>
  %sum = arith.addf %total, %a : tensor<4xf32>
  util.global.store %sum, @total : tensor<4xf32>
  %calls = util.global.load @calls : i32
  %one = arith.constant 1 : i32
  %more = arith.addi %calls, %one : i32
  util.global.store %more, @calls : i32
  return
}

func.func @main(%a: tensor<4xf32>) -> (tensor<4xf32>, i32) {
  func.call @accumulate(%a) : (tensor<4xf32>) -> ()
  func.call @accumulate(%a) : (tensor<4xf32>) -> ()
  func.call @accumulate(%a) : (tensor<4xf32>) -> ()
  %total = util.global.load @total : tensor<4xf32>
  %calls = util.global.load @calls : i32
  return %total, %calls : tensor<4xf32>, i32
}

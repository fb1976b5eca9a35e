// Loads part of a parameter whose key depends on the call, and stores to part of another.
func.func @main(%number: i32, %x: tensor<4xf32>) -> tensor<4xf32> {
  %index = arith.index_cast %number : i32 to index
  %source = util.string.format "layer{}"(%index) : (index) -> !util.buffer
  %target = util.buffer.constant : !util.buffer = "result"
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %layer = flow.parameter.load %source[%c4] : tensor<4xf32>
  %sum = arith.addf %layer, %x : tensor<4xf32>
  %stored = flow.parameter.write %sum -> %target[%c8] : tensor<4xf32>
  return %stored : tensor<4xf32>
}

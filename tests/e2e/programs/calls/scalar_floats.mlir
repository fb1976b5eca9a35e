// Float scalars in and out.
func.func @main(%a: f32, %b: f32) -> (f32, i32) {
  %product = arith.mulf %a, %b : f32
  %rounded = arith.fptosi %product : f32 to i32
  return %product, %rounded : f32, i32
}

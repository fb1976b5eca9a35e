// Integer scalars in and out, with no device work.
func.func @main(%a: i32, %b: i32, %wide: i64) -> (i32, i32, i64) {
  %quotient = arith.divsi %a, %b : i32
  %rest = arith.remsi %a, %b : i32
  %extended = arith.extsi %a : i32 to i64
  %product = arith.muli %wide, %extended : i64
  return %quotient, %rest, %product : i32, i32, i64
}

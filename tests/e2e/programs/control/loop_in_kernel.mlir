// Euclid's algorithm: a loop inside a kernel, of a different length for each element.
func.func @main(%a: tensor<16xi32>, %b: tensor<16xi32>) -> tensor<16xi32> {
  %zero = arith.constant 0 : i32
  %divisors_empty = tensor.empty() : tensor<16xi32>
  %divisors = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%a, %b : tensor<16xi32>, tensor<16xi32>) outs(%divisors_empty : tensor<16xi32>) {
  ^bb0(%a_i: i32, %b_i: i32, %unused: i32):
    %end:2 = scf.while (%x = %a_i, %y = %b_i) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %y, %zero : i32
      scf.condition(%more) %x, %y : i32, i32
    } do {
    ^bb0(%x: i32, %y: i32):
      %rest = arith.remsi %x, %y : i32
      scf.yield %y, %rest : i32, i32
    }
    %divisor = math.absi %end#0 : i32
    linalg.yield %divisor : i32
  } -> tensor<16xi32>
  return %divisors : tensor<16xi32>
}

// A loop that ends when the data says so: one readback for every step.
func.func @main(%start: tensor<i32>) -> (tensor<i32>, i32) {
  %ones = arith.constant dense<1> : tensor<i32>
  %threes = arith.constant dense<3> : tensor<i32>
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %end:2 = scf.while (%n = %start, %steps = %zero) : (tensor<i32>, i32) -> (tensor<i32>, i32) {
    %value = tensor.extract %n[] : tensor<i32>
    %more = arith.cmpi sgt, %value, %one : i32
    scf.condition(%more) %n, %steps : tensor<i32>, i32
  } do {
  ^bb0(%n: tensor<i32>, %steps: i32):
    %odd = arith.trunci %n : tensor<i32> to tensor<i1>
    %half = arith.shrsi %n, %ones : tensor<i32>
    %triple = arith.muli %n, %threes : tensor<i32>
    %grown = arith.addi %triple, %ones : tensor<i32>
    %next = arith.select %odd, %grown, %half : tensor<i1>, tensor<i32>
    %counted = arith.addi %steps, %one : i32
    scf.yield %next, %counted : tensor<i32>, i32
  }
  return %end#0, %end#1 : tensor<i32>, i32
}

// Each turn of a loop updates one row of a matrix in place.
func.func @main(%a: tensor<6x3xi32>) -> tensor<6x3xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %result = scf.for %i = %c1 to %c6 step %c1 iter_args(%m = %a) -> tensor<6x3xi32> {
    %before = arith.subi %i, %c1 : index
    %above = tensor.extract_slice %m[%before, 0] [1, 3] [1, 1] : tensor<6x3xi32> to tensor<3xi32>
    %row = tensor.extract_slice %m[%i, 0] [1, 3] [1, 1] : tensor<6x3xi32> to tensor<3xi32>
    %larger = arith.maxsi %above, %row : tensor<3xi32>
    %next = tensor.insert_slice %larger into %m[%i, 0] [1, 3] [1, 1]
        : tensor<3xi32> into tensor<6x3xi32>
    scf.yield %next : tensor<6x3xi32>
  }
  return %result : tensor<6x3xi32>
}

// Signed division and shifts of 16-bit values.
func.func @main(%a: tensor<12xi16>, %n: tensor<12xi16>)
    -> (tensor<12xi16>, tensor<12xi16>, tensor<12xi16>, tensor<12xi1>) {
  %divsi = arith.divsi %a, %n : tensor<12xi16>
  %remsi = arith.remsi %a, %n : tensor<12xi16>
  %shrsi = arith.shrsi %a, %n : tensor<12xi16>
  %sgt = arith.cmpi sgt, %a, %n : tensor<12xi16>
  return %divsi, %remsi, %shrsi, %sgt
      : tensor<12xi16>, tensor<12xi16>, tensor<12xi16>, tensor<12xi1>
}

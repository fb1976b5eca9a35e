// Values that follow their keys into descending order.
func.func @main(%keys: tensor<18xf32>, %values: tensor<18xi32>)
    -> (tensor<18xf32>, tensor<18xi32>) {
  %no_keys = tensor.empty() : tensor<18xf32>
  %no_values = tensor.empty() : tensor<18xi32>
  %sorted:2 = iree_linalg_ext.sort dimension(0)
      ins(%keys, %values : tensor<18xf32>, tensor<18xi32>)
      outs(%no_keys, %no_values : tensor<18xf32>, tensor<18xi32>) {
  ^bb0(%x: f32, %y: f32, %x_value: i32, %y_value: i32):
    %in_order = arith.cmpf oge, %x, %y : f32
    iree_linalg_ext.yield %in_order : i1
  } -> tensor<18xf32>, tensor<18xi32>
  return %sorted#0, %sorted#1 : tensor<18xf32>, tensor<18xi32>
}

// A 16-point Fourier transform after Stockham: one kernel, dispatched once for each stage.
func.func @main(%real: tensor<16xf32>, %imaginary: tensor<16xf32>)
    -> (tensor<16xf32>, tensor<16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %minus_pi = arith.constant -3.14159265 : f32
  %end:3 = scf.for %stage = %c0 to %c4 step %c1
      iter_args(%re = %real, %im = %imaginary, %half = %c1)
      -> (tensor<16xf32>, tensor<16xf32>, index) {
    %span = arith.addi %half, %half : index
    %empty = tensor.empty() : tensor<16xf32>
    %next:2 = linalg.generic {
        indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]}
        outs(%empty, %empty : tensor<16xf32>, tensor<16xf32>) {
    ^bb0(%unused_re: f32, %unused_im: f32):
      // Element i is x[even] + exp(-pi * sqrt(-1) * (i mod span) / half) * x[odd].
      %i = linalg.index 0 : index
      %block = arith.divui %i, %span : index
      %start = arith.muli %block, %half : index
      %within = arith.remui %i, %half : index
      %even = arith.addi %start, %within : index
      %odd = arith.addi %even, %c8 : index
      %turn = arith.remui %i, %span : index
      %turn_i32 = arith.index_cast %turn : index to i32
      %half_i32 = arith.index_cast %half : index to i32
      %turn_f32 = arith.sitofp %turn_i32 : i32 to f32
      %half_f32 = arith.sitofp %half_i32 : i32 to f32
      %share = arith.divf %turn_f32, %half_f32 : f32
      %angle = arith.mulf %share, %minus_pi : f32
      %cos = math.cos %angle : f32
      %sin = math.sin %angle : f32
      %even_re = tensor.extract %re[%even] : tensor<16xf32>
      %even_im = tensor.extract %im[%even] : tensor<16xf32>
      %odd_re = tensor.extract %re[%odd] : tensor<16xf32>
      %odd_im = tensor.extract %im[%odd] : tensor<16xf32>
      %minus_sin = arith.negf %sin : f32
      %partial_re = math.fma %cos, %odd_re, %even_re : f32
      %partial_im = math.fma %cos, %odd_im, %even_im : f32
      %new_re = math.fma %minus_sin, %odd_im, %partial_re : f32
      %new_im = math.fma %sin, %odd_re, %partial_im : f32
      linalg.yield %new_re, %new_im : f32, f32
    } -> (tensor<16xf32>, tensor<16xf32>)
    scf.yield %next#0, %next#1, %span : tensor<16xf32>, tensor<16xf32>, index
  }
  return %end#0, %end#1 : tensor<16xf32>, tensor<16xf32>
}

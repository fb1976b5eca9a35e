// Steps of a small vision system, on frames of 32 rows and 64 columns. `build.sh` compiles it.
!image = tensor<32x64xf32>
#pixel = affine_map<(y, x) -> (y, x)>
#whole = affine_map<(y, x) -> ()>

// The brightness of each red, green and blue pixel.
func.func @gray(%frame: tensor<32x64x3xf32>) -> !image {
  %weights = arith.constant dense<[0.299, 0.587, 0.114]> : tensor<3xf32>
  %zeros = arith.constant dense<0.0> : !image
  %gray = linalg.contract
      indexing_maps = [affine_map<(y, x, c) -> (y, x, c)>, affine_map<(y, x, c) -> (c)>,
                       affine_map<(y, x, c) -> (y, x)>]
      ins(%frame, %weights : tensor<32x64x3xf32>, tensor<3xf32>) outs(%zeros : !image) -> !image
  return %gray : !image
}

// The strength of the edge at each pixel, by Sobel's two convolutions.
func.func @edges(%image: !image) -> !image {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : !image
  %across = arith.constant dense<[[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]]> : tensor<3x3xf32>
  %down = arith.constant dense<[[-1.0, -2.0, -1.0], [0.0, 0.0, 0.0], [1.0, 2.0, 1.0]]> : tensor<3x3xf32>
  %padded = tensor.pad %image low[1, 1] high[1, 1] {
  ^bb0(%y: index, %x: index):
    tensor.yield %zero : f32
  } : !image to tensor<34x66xf32>
  %dx = linalg.conv_2d ins(%padded, %across : tensor<34x66xf32>, tensor<3x3xf32>) outs(%zeros : !image) -> !image
  %dy = linalg.conv_2d ins(%padded, %down : tensor<34x66xf32>, tensor<3x3xf32>) outs(%zeros : !image) -> !image
  %dx2 = arith.mulf %dx, %dx : !image
  %dy2 = arith.mulf %dy, %dy : !image
  %sum = arith.addf %dx2, %dy2 : !image
  %strength = math.sqrt %sum : !image
  return %strength : !image
}

// The column and row of an image's centre of mass.
func.func @centre(%image: !image) -> (tensor<f32>, tensor<f32>) {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sums:3 = linalg.generic {indexing_maps = [#pixel, #whole, #whole, #whole],
                            iterator_types = ["reduction", "reduction"]}
      ins(%image : !image) outs(%zero, %zero, %zero : tensor<f32>, tensor<f32>, tensor<f32>) {
  ^bb0(%weight: f32, %mass: f32, %xs: f32, %ys: f32):
    %row = linalg.index 0 : index
    %column = linalg.index 1 : index
    %yi = arith.index_cast %row : index to i32
    %xi = arith.index_cast %column : index to i32
    %y = arith.sitofp %yi : i32 to f32
    %x = arith.sitofp %xi : i32 to f32
    %next_mass = arith.addf %mass, %weight : f32
    %next_xs = math.fma %x, %weight, %xs : f32
    %next_ys = math.fma %y, %weight, %ys : f32
    linalg.yield %next_mass, %next_xs, %next_ys : f32, f32, f32
  } -> (tensor<f32>, tensor<f32>, tensor<f32>)
  %x = arith.divf %sums#1, %sums#0 : tensor<f32>
  %y = arith.divf %sums#2, %sums#0 : tensor<f32>
  return %x, %y : tensor<f32>, tensor<f32>
}

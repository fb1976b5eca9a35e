// A step of heat flow on a square, whose edges repeat.
@group(0) @binding(0) var<storage> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

const SIDE = 1024;

fn at(x: i32, y: i32) -> f32 {
    return input[clamp(y, 0, SIDE - 1) * SIDE + clamp(x, 0, SIDE - 1)];
}

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = i32(id.x);
    let y = i32(id.y);
    let around = at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1);
    output[y * SIDE + x] = 0.6 * at(x, y) + 0.1 * around;
}

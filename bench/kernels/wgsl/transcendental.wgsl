// Five elementary functions of each number.
@group(0) @binding(0) var<storage> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&output) {
        let x = 4 * input[id.x] - 2;
        output[id.x] = tanh(x) + exp(-x * x) * sin(x) + log(2 + cos(x));
    }
}

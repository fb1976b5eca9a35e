// One workgroup for each row: two reductions with exponentials between them.
@group(0) @binding(0) var<storage> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

const WIDTH = 1024u;

var<workgroup> shares: array<f32, 64>;

fn combine(i: u32, own: f32, is_sum: bool) -> f32 {
    shares[i] = own;
    for (var half = 32u; half > 0; half /= 2) {
        workgroupBarrier();
        if i < half {
            shares[i] = select(max(shares[i], shares[i + half]), shares[i] + shares[i + half], is_sum);
        }
    }
    return workgroupUniformLoad(&shares[0]);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) i: u32) {
    let row = group.x * WIDTH;
    var most = -1e30;
    for (var x = i; x < WIDTH; x += 64) {
        most = max(most, input[row + x]);
    }
    most = combine(i, most, false);
    var sum = 0.0;
    for (var x = i; x < WIDTH; x += 64) {
        sum += exp(input[row + x] - most);
    }
    sum = combine(i, sum, true);
    for (var x = i; x < WIDTH; x += 64) {
        output[row + x] = f32(WIDTH) * exp(input[row + x] - most) / sum;
    }
}

// Running sums within each workgroup, by doubling steps.
@group(0) @binding(0) var<storage> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

var<workgroup> sums: array<u32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
    var sum = input[id.x];
    for (var step = 1u; step < 256; step *= 2) {
        sums[i] = sum;
        workgroupBarrier();
        if i >= step {
            sum += sums[i - step];
        }
        workgroupBarrier();
    }
    output[id.x] = sum;
}

// Each workgroup sums its numbers by halves.
@group(0) @binding(0) var<storage> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

var<workgroup> sums: array<f32, 256>;

@compute @workgroup_size(256)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(local_invocation_index) i: u32,
    @builtin(workgroup_id) group: vec3u,
) {
    sums[i] = input[id.x];
    workgroupBarrier();
    for (var half = 128u; half > 0; half /= 2) {
        if i < half {
            sums[i] += sums[i + half];
        }
        workgroupBarrier();
    }
    if i == 0 {
        output[group.x] = sums[0];
    }
}

// Each workgroup counts in its own memory, then adds its counts to the totals.
@group(0) @binding(0) var<storage> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<atomic<u32>, 256>;

var<workgroup> counts: array<atomic<u32>, 256>;

@compute @workgroup_size(256)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(local_invocation_index) i: u32,
    @builtin(num_workgroups) groups: vec3u,
) {
    for (var at = id.x; at < arrayLength(&input); at += 256 * groups.x) {
        atomicAdd(&counts[input[at] % 256], 1u);
    }
    workgroupBarrier();
    atomicAdd(&output[i], atomicLoad(&counts[i]));
}

// The kernels that every dispatch case runs; `kernels.mlir` has the same ones.

@group(0) @binding(0) var<storage, read> in0: array<u32>;
@group(0) @binding(1) var<storage, read> in1: array<u32>;
@group(0) @binding(2) var<storage, read> in2: array<u32>;
@group(0) @binding(3) var<storage, read> in3: array<u32>;
@group(0) @binding(4) var<storage, read> in4: array<u32>;
@group(0) @binding(5) var<storage, read_write> out: array<u32>;

struct Pair { first: u32, second: u32 }
var<immediate> constants: Pair;

// out[x] = in[x] * the first constant + the second.
@compute @workgroup_size(1)
fn affine(@builtin(workgroup_id) id: vec3u) {
    out[id.x] = in0[id.x] * constants.first + constants.second;
}

// The sum of two bindings.
@compute @workgroup_size(1)
fn add(@builtin(workgroup_id) id: vec3u) {
    out[id.x] = in0[id.x] + in1[id.x];
}

// Each workgroup stores z * 1000000 + y * 1000 + x at its place in the grid.
@compute @workgroup_size(1)
fn ids(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u) {
    out[(id.z * count.y + id.y) * count.x + id.x] = (id.z * 1000 + id.y) * 1000 + id.x;
}

// Adds 1 in place, so it shows how often it ran.
@compute @workgroup_size(1)
fn increment(@builtin(workgroup_id) id: vec3u) {
    out[id.x] += 1;
}

// Five bindings become the five digits of a number.
@compute @workgroup_size(1)
fn gather(@builtin(workgroup_id) id: vec3u) {
    out[id.x] = (((in0[id.x] * 10 + in1[id.x]) * 10 + in2[id.x]) * 10 + in3[id.x]) * 10 + in4[id.x];
}

// Signed division by 2.
@compute @workgroup_size(1)
fn halve(@builtin(workgroup_id) id: vec3u) {
    out[id.x] = u32(i32(in0[id.x]) / 2);
}

// Stirs a word in place, as often as the first constant says: work that takes a while.
@compute @workgroup_size(1)
fn churn(@builtin(workgroup_id) id: vec3u) {
    var value = out[id.x];
    for (var turn = 0u; turn < constants.first; turn++) {
        value = (value ^ (value >> 13)) * constants.second;
    }
    out[id.x] = value;
}

// A matrix product through tiles in workgroup memory.
@group(0) @binding(0) var<storage> a: array<f32>;
@group(0) @binding(1) var<storage> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

const N = 256u;
const TILE = 16u;

var<workgroup> left: array<array<f32, TILE>, TILE>;
var<workgroup> right: array<array<f32, TILE>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) at: vec3u) {
    var sum = 0.0;
    for (var start = 0u; start < N; start += TILE) {
        left[at.y][at.x] = a[id.y * N + start + at.x];
        right[at.y][at.x] = b[(start + at.y) * N + id.x];
        workgroupBarrier();
        for (var k = 0u; k < TILE; k++) {
            sum += left[at.y][k] * right[k][at.x];
        }
        workgroupBarrier();
    }
    output[id.y * N + id.x] = sum;
}

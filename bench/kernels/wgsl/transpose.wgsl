// Turns a square over through tiles in workgroup memory.
@group(0) @binding(0) var<storage> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

const SIDE = 1024u;

var<workgroup> tile: array<array<f32, 17>, 16>;

@compute @workgroup_size(16, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) at: vec3u) {
    let corner = 16 * group.xy;
    tile[at.y][at.x] = input[(corner.y + at.y) * SIDE + corner.x + at.x];
    workgroupBarrier();
    output[(corner.x + at.y) * SIDE + corner.y + at.x] = tile[at.x][at.y];
}

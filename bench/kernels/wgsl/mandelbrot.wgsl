// A loop that neighbours leave at different times.
@group(0) @binding(0) var<storage, read_write> output: array<u32>;

const SIDE = 512u;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let c = vec2f(id.xy) * (3.0 / f32(SIDE)) - vec2(2.0, 1.5);
    var z = vec2f();
    var steps = 0u;
    while steps < 256 && dot(z, z) < 4 {
        z = vec2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
        steps++;
    }
    output[id.y * SIDE + id.x] = steps;
}

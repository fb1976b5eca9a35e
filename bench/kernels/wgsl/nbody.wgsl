// The pull of every body on every other: vectors, and arithmetic with little memory.
@group(0) @binding(0) var<storage> bodies: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let here = bodies[id.x].xyz;
    var pull = vec3f();
    for (var other = 0u; other < arrayLength(&bodies); other++) {
        let body = bodies[other];
        let way = body.xyz - here;
        let nearness = inverseSqrt(dot(way, way) + 0.01);
        pull += way * (body.w * nearness * nearness * nearness);
    }
    output[id.x] = vec4(pull / f32(arrayLength(&bodies)), 0);
}

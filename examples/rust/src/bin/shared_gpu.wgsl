// The program's own two steps. Each workgroup is one row of 64 pixels.

@group(0) @binding(0) var<storage, read_write> image: array<f32>;
@group(0) @binding(1) var<storage, read_write> text: array<u32>;

// A bright disc and a dimmer box.
@compute @workgroup_size(64)
fn draw(@builtin(global_invocation_id) id: vec3u) {
    let at = vec2i(id.xy);
    // A terminal's cells are twice as tall as they are wide.
    let from_centre = (at - vec2(22, 14)) * vec2(1, 2);
    let in_box = all(at >= vec2(30, 16)) && all(at < vec2(58, 29));
    let in_disc = dot(from_centre, from_centre) < 330;
    image[id.y * 64 + id.x] = select(select(0.0, 0.5, in_box), 1.0, in_disc);
}

// A character for each pixel, the darker for a stronger edge.
@compute @workgroup_size(64)
fn shade(@builtin(global_invocation_id) id: vec3u) {
    let index = id.y * 64 + id.x;
    text[index] = select(select(0x20u, 0x2Eu, image[index] > 0.6), 0x23u, image[index] > 2.6);
}

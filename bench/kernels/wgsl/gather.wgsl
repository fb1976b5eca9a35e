// Follows four links, each to a random place in a table.
@group(0) @binding(0) var<storage> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var link = id.x;
    for (var step = 0; step < 4; step++) {
        link = input[link % arrayLength(&input)];
    }
    output[id.x] = link;
}

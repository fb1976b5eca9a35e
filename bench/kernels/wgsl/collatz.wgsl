// A loop whose length, and whose branch, differ from each invocation to the next.
@group(0) @binding(0) var<storage, read_write> output: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var n = id.x + 1;
    var steps = 0u;
    while n != 1 {
        if n % 2 == 0 {
            n /= 2;
        } else {
            n = 3 * n + 1;
        }
        steps++;
    }
    output[id.x] = steps;
}

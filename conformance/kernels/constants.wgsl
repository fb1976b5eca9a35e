// A kernel that stores its eight constants; `constants.mlir` has the same one.

@group(0) @binding(0) var<storage, read_write> out: array<u32>;

struct Eight { a: u32, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: u32 }
var<immediate> k: Eight;

@compute @workgroup_size(1)
fn spread() {
    out[0] = k.a; out[1] = k.b; out[2] = k.c; out[3] = k.d;
    out[4] = k.e; out[5] = k.f; out[6] = k.g; out[7] = k.h;
}

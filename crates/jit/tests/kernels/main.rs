//! Compiles WGSL and compares what it computes with plain Rust.

mod floats;
mod flow;
mod integers;
mod memory;
mod refusals;
mod workgroups;

use halvik_base::Result;
use halvik_jit::{Binding, Dispatch, Kernel};
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// Words on either side of every buffer, which no kernel may read or write.
const GUARD: [u32; 64] = [0xdead_beef; 64];

fn compile(source: &str) -> Result<Kernel> {
    let module = naga::front::wgsl::parse_str(source);
    let module = module.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    Kernel::compile(
        &module,
        &info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source))),
    )
}

/// Runs a dispatch, split over two threads, and returns the buffers.
fn dispatch<const N: usize>(source: &str, buffers: [&[u32]; N], count: [u32; 3]) -> [Vec<u32>; N] {
    let kernel = compile(source).unwrap_or_else(|error| panic!("{error} in\n{source}"));
    let mut guarded = buffers.map(|words| [&GUARD, words, &GUARD].concat());
    let bindings = guarded.each_mut().map(|words| {
        let length = 4 * (words.len() - 2 * GUARD.len());
        Binding::new(words[GUARD.len()..].as_mut_ptr().cast(), length)
    });
    let dispatch = Dispatch::new(&bindings, &[7, 11], count);
    let half = u64::from(count.iter().product::<u32>() / 2);
    // SAFETY: the buffers are writable, and only the kernel uses them until the scope ends.
    let run = |workgroups| unsafe { kernel.run(&dispatch, workgroups) }.unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| run(0..half));
        run(half..u64::MAX);
    });
    guarded.map(|words| {
        let inner = words.strip_prefix(&GUARD).and_then(|rest| rest.strip_suffix(&GUARD));
        inner.expect("the kernel wrote outside a buffer").to_vec()
    })
}

/// Checks a function of two words, given as the WGSL `body` of `f(a: u32, b: u32) -> u32` after
/// `declarations`. It runs as scalars, as full vectors and with idle lanes.
fn check(
    declarations: &str,
    body: &str,
    pairs: &[[u32; 2]],
    is_right: impl Fn(u32, u32, u32) -> bool,
) {
    for size in [1, 64, 7] {
        let source = format!(
            "{declarations}
             @group(0) @binding(0) var<storage> pairs: array<vec2u>;
             @group(0) @binding(1) var<storage, read_write> results: array<u32>;
             fn f(a: u32, b: u32) -> u32 {{ {body} }}
             @compute @workgroup_size({size})
             fn main(@builtin(global_invocation_id) id: vec3u) {{
                 if id.x < arrayLength(&pairs) {{ results[id.x] = f(pairs[id.x].x, pairs[id.x].y); }}
             }}"
        );
        let count = [(pairs.len() as u32).div_ceil(size), 1, 1];
        let [_, results] = dispatch(&source, [pairs.as_flattened(), &vec![0; pairs.len()]], count);
        for (&[a, b], found) in pairs.iter().zip(results) {
            let floats = [a, b, found].map(f32::from_bits);
            assert!(
                is_right(a, b, found),
                "`{body}` gives {found:#x} for {a:#x} and {b:#x} ({floats:?}), in workgroups of {size}"
            );
        }
    }
}

/// Checks a function on edge cases and on scattered words.
fn exact(declarations: &str, body: &str, expected: impl Fn(u32, u32) -> u32) {
    let edges = [0, 1, 2, 3, 7, 31, 32, 33, 255, 0x8000, 0x7fff_ffff, 0x8000_0000, !1, !0];
    let mut pairs: Vec<_> = edges.iter().flat_map(|a| edges.map(|b| [*a, b])).collect();
    pairs.extend((0..300).map(|n| [scatter(n), scatter(n + 1000) >> (n % 32)]));
    check(declarations, body, &pairs, |a, b, found| found == expected(a, b));
}

/// A word that looks random.
fn scatter(seed: u32) -> u32 {
    let mixed = (seed ^ 0x5bd1).wrapping_mul(0x9e37_79b9);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b).rotate_left(13)
}

fn words(count: u32) -> Vec<u32> {
    (0..count).map(scatter).collect()
}

//! The options that change how a kernel is dispatched, for both languages.

use halvik_shaders::{BufferKind, Kernel, Options};
use rspirv::spirv::{BuiltIn, Op};

use crate::assemble::Assembler;
use crate::interpret::{Ids, run};
use crate::{assert_says, load_spirv, load_wgsl, options};

/// `kernel` writes its two constants, its workgroup id, its global id and the workgroup count.
fn check_workgroup_base(kernel: &Kernel) {
    assert_eq!((kernel.constant_count(), kernel.workgroup_size()), (2, [4, 2, 3]));
    let ids = Ids { workgroup: [1, 2, 3], local: [3, 1, 2], count: [5, 6, 7] };
    let unmoved = [8, 9, 1, 2, 3, 7, 5, 11, 5, 6, 7];
    let cases: [(&[u32], _); 3] = [
        (&[8, 9], unmoved),
        (&[8, 9, 0, 0, 0, 0, 0, 0], unmoved),
        (
            &[8, 9, 70_000, 10, 20, 90_000, 30, 40],
            [8, 9, 70_001, 12, 23, 280_007, 25, 71, 90_000, 30, 40],
        ),
    ];
    for (immediates, expected) in cases {
        let prepared = kernel.naga(&options(|o| o.workgroup_base = immediates.len() > 2)).unwrap();
        let mut bindings = [vec![0; 11]];
        run(&prepared, immediates, &mut bindings, ids);
        assert_eq!(bindings[0], expected);
    }
}

#[test]
fn workgroup_base_in_spirv() {
    let mut a = Assembler::new();
    let (output, mut values) = (a.buffer(0, None), a.constants(2));
    for which in [BuiltIn::WorkgroupId, BuiltIn::GlobalInvocationId, BuiltIn::NumWorkgroups] {
        values.extend(a.built_in(which));
    }
    a.store(output, &values);
    check_workgroup_base(&load_spirv(&a.finish()));
}

#[test]
fn workgroup_base_in_wgsl() {
    check_workgroup_base(&load_wgsl(
        "struct Own { a: u32, b: f32 }
         struct Ids { @builtin(workgroup_id) w: vec3u, @builtin(num_workgroups) n: vec3u }
         var<immediate> own: Own;
         @group(3) @binding(4) var<storage, read_write> out: array<u32, 11>;
         fn second() -> u32 { return bitcast<u32>(own.b); }
         @compute @workgroup_size(4, 2, 3) fn f(ids: Ids, @builtin(global_invocation_id) g: vec3u) {
             let w = ids.w;
             out = array(own.a, second(), w.x, w.y, w.z, g.x, g.y, g.z, ids.n.x, ids.n.y, ids.n.z);
         }",
    ));
}

/// Given `i` and `j`, `kernel` copies element `i` to `j`, adds 1000 to element `i` atomically, and
/// writes the old value and the array's length to its second binding. The array has 200 words,
/// after `header` others.
fn check_windows(kernel: &Kernel, header: usize, windows: usize) {
    let lengths = [4 * (header as u64 + 200), 8];
    assert!(kernel.windows(&lengths, lengths[0]).unwrap().is_empty());
    let limit = 300;
    let options = options(|o| o.windows = kernel.windows(&lengths, limit).unwrap());
    let prepared = kernel.naga(&options).unwrap();
    assert_eq!(prepared.layout.slots.len(), windows + 1);
    for slot in &prepared.layout.slots {
        let range = slot.range(lengths[slot.binding]);
        assert!(
            range.start % 256 == 0
                && (slot.min_length..=limit).contains(&(range.end - range.start))
        );
    }
    for (i, j) in [(0, 199), (63, 64), (64, 63), (127, 192), (199, 0), (191, 128)] {
        let mut expected: Vec<_> = (500..700 + header as u32).collect();
        let mut bindings = [expected.clone(), vec![0; 2]];
        run(&prepared, &[i as u32, j as u32], &mut bindings, Ids::default());
        let old = expected[header + i];
        (expected[header + j], expected[header + i]) = (old, old + 1000);
        assert_eq!(bindings, [expected, vec![old, 200]]);
    }
}

#[test]
fn windows_in_spirv() {
    for length in [None, Some(200)] {
        let mut a = Assembler::new();
        let (big, output, indices) = (a.buffer(0, length), a.buffer(1, None), a.constants(2));
        let (from, to) = (a.element(big, indices[0]), a.element(big, indices[1]));
        let value = a.op(Op::Load, a.uint, &[from]);
        a.b.store(to, value, None, []).unwrap();
        let operands = [from, a.uint(1), a.uint(0), a.uint(1000)];
        let old = a.op(Op::AtomicIAdd, a.uint, &operands);
        let length = match length {
            Some(length) => a.uint(length),
            None => a.b.array_length(a.uint, None, big, 0).unwrap(),
        };
        a.store(output, &[old, length]);
        check_windows(&load_spirv(&a.finish()), 0, 4);
    }
}

#[test]
fn windows_in_wgsl() {
    let kernel = load_wgsl(
        "struct Big { first: u32, second: u32, data: array<atomic<u32>> }
         var<immediate> at: vec2u;
         @group(0) @binding(0) var<storage, read_write> big: Big;
         @group(0) @binding(1) var<storage, read_write> out: array<u32>;
         @compute @workgroup_size(1) fn f() {
             atomicStore(&big.data[at.y], atomicLoad(&big.data[at.x]));
             out[0] = atomicAdd(&big.data[at.x], 499 + big.second);
             out[1] = arrayLength(&big.data);
         }",
    );
    check_windows(&kernel, 2, 4);
}

#[test]
fn too_many_windows_are_refused() {
    let kernel = load_wgsl(
        "@group(0) @binding(0) var<storage, read_write> a: array<u32>;
         @compute @workgroup_size(1) fn f() { a[0] = 1; }",
    );
    assert_says(&kernel.windows(&[u64::MAX], 1 << 27).unwrap_err(), &["binding 0", "64 windows"]);
    assert_says(&kernel.windows(&[1000], 100).unwrap_err(), &["limit of 100"]);
    assert_says(&kernel.windows(&[], 100).unwrap_err(), &["no length"]);
}

#[test]
fn uniform_buffers_become_writable_storage() {
    let kernel = load_wgsl(
        "@group(0) @binding(0) var<uniform> scale: vec4u;
         @group(0) @binding(1) var<storage> a: array<u32>;
         @group(0) @binding(2) var<storage, read_write> out: u32;
         @compute @workgroup_size(1) fn f() { out = scale.y * a[100]; }",
    );
    let declared = kernel.naga(&Options::default()).unwrap().layout.slots;
    assert_eq!((declared[0].kind, declared[1].writable), (BufferKind::Uniform, false));
    for limit in [256, 1024] {
        let windows = kernel.windows(&[16, 404, 4], limit).unwrap();
        let prepared =
            kernel.naga(&options(|o| (o.all_writable, o.windows) = (true, windows))).unwrap();
        assert!(prepared.layout.slots.iter().all(|s| s.writable && s.kind == BufferKind::Storage));
        for (_, variable) in prepared.code.module.global_variables.iter() {
            assert!(variable.space.access().contains(halvik_shaders::naga::StorageAccess::STORE));
        }
        let mut bindings = [vec![2, 3, 4, 5], (0..101).collect(), vec![0]];
        run(&prepared, &[], &mut bindings, Ids::default());
        assert_eq!(bindings[2], [300]);
    }
}

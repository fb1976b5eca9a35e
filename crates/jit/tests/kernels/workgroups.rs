//! Invocation ids, workgroup memory, barriers and subgroups.

use halvik_jit::SUBGROUP_SIZE;

use crate::{dispatch, words};

const BUFFERS: &str = "@group(0) @binding(0) var<storage> input: array<u32>;
    @group(0) @binding(1) var<storage, read_write> output: array<u32>;";

#[test]
fn ids_in_every_shape_of_workgroup() {
    let sizes = [
        [1, 1, 1],
        [3, 1, 1],
        [8, 8, 1],
        [2, 2, 16],
        [1, 1, 64],
        [5, 3, 2],
        [24, 2, 1],
        [1, 17, 1],
        [32, 32, 1],
    ];
    for size @ [x, y, z] in sizes {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> output: array<vec3u>;
             struct Ids {{ @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) count: vec3u }}
             @compute @workgroup_size({x}, {y}, {z})
             fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u,
                     @builtin(local_invocation_index) index: u32, ids: Ids) {{
                 let extent = ids.count * vec3u({x}, {y}, {z});
                 let digits = vec3u(1, 100, 10000);
                 output[(id.z * extent.y + id.y) * extent.x + id.x] +=
                     vec3(dot(local, digits), index, dot(ids.group, digits));
             }}"
        );
        let (count, mut expected) = ([3, 2, 2], Vec::new());
        let [width, height, depth] = [0, 1, 2].map(|axis| size[axis] * count[axis]);
        for n in 0..width * height * depth {
            let [i, j, k] = [n % width, n / width % height, n / width / height];
            let (local, group) =
                (i % x + j % y * 100 + k % z * 10000, i / x + j / y * 100 + k / z * 10000);
            expected.extend([local, (k % z * y + j % y) * x + i % x, group, 0]);
        }
        assert_eq!(dispatch(&source, [&vec![0; expected.len()]], count)[0], expected, "{size:?}");
    }
}

#[test]
fn a_scan_has_barriers_in_a_loop_in_a_function() {
    for size in [8, 16, 37, 256] {
        let source = format!(
            "{BUFFERS}
             var<workgroup> sums: array<u32, {size}>;
             var<workgroup> rounds: u32;
             var<workgroup> odd: atomic<u32>;
             var<workgroup> flags: array<bool, {size}>;
             fn scan(i: u32) {{
                 for (var step = 1u; step < {size}; step *= 2) {{
                     workgroupBarrier();
                     var sum = sums[i];
                     if i >= step {{ sum += sums[i - step]; }}
                     workgroupBarrier();
                     sums[i] = sum;
                 }}
             }}
             @compute @workgroup_size({size})
             fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32,
                     @builtin(workgroup_id) group: vec3u) {{
                 let own = input[id.x];
                 var kept: array<u32, 3>;
                 kept[own % 3] = own;
                 sums[i] += own;
                 flags[{size} - 1 - i] = own % 2 == 1;
                 atomicAdd(&odd, own % 2);
                 if i == {size} - 1 {{ rounds = group.x; }}
                 let count = workgroupUniformLoad(&rounds);
                 for (var round = 0u; round < count; round++) {{ if round != 1 {{ scan(i); }} }}
                 output[id.x] = sums[i] ^ kept[1] ^ atomicLoad(&odd) ^ u32(flags[i]);
             }}"
        );
        let (input, mut expected) = (words(4 * size), Vec::new());
        for (own, scans) in input.chunks(size as usize).zip([0, 1, 1, 2]) {
            let mut sums = own.to_vec();
            for i in (0..scans).flat_map(|_| 1..own.len()) {
                sums[i] = sums[i].wrapping_add(sums[i - 1]);
            }
            let odd: u32 = own.iter().map(|x| x % 2).sum();
            let kept = |i: usize| if own[i] % 3 == 1 { own[i] } else { 0 };
            expected.extend(
                (0..own.len()).map(|i| sums[i] ^ kept(i) ^ odd ^ (own[own.len() - 1 - i] % 2)),
            );
        }
        assert_eq!(dispatch(&source, [&input, &input], [4, 1, 1])[1], expected, "{size}");
    }
}

#[test]
fn tiled_matrix_product() {
    for tile in [4, 8, 16] {
        let source = format!(
            "{BUFFERS}
             const T = {tile}u;
             var<workgroup> left: array<array<u32, T>, T>;
             var<workgroup> right: array<array<u32, T>, T>;
             @compute @workgroup_size(T, T)
             fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) at: vec3u) {{
                 var sum = 0u;
                 for (var start = 0u; start < 32; start += T) {{
                     left[at.y][at.x] = input[id.y * 32 + start + at.x];
                     right[at.y][at.x] = input[1024 + (start + at.y) * 32 + id.x];
                     workgroupBarrier();
                     for (var k = 0u; k < T; k++) {{ sum += left[at.y][k] * right[k][at.x]; }}
                     workgroupBarrier();
                 }}
                 output[id.y * 32 + id.x] = sum;
             }}"
        );
        let input = words(2048);
        let product = |at: usize, k: usize| {
            input[at / 32 * 32 + k].wrapping_mul(input[1024 + k * 32 + at % 32])
        };
        let expected: Vec<_> = (0..1024)
            .map(|at| (0..32).map(|k| product(at, k)).fold(0, u32::wrapping_add))
            .collect();
        assert_eq!(dispatch(&source, [&input, &[0; 1024]], [32 / tile, 32 / tile, 1])[1], expected);
    }
}

/// WGSL forbids this, but SPIR-V from a compiler and careless kernels have it.
#[test]
fn a_barrier_that_only_some_reach_neither_hangs_nor_loses_values() {
    let source = format!(
        "diagnostic(off, derivative_uniformity);
         {BUFFERS}
         @compute @workgroup_size(64)
         fn main(@builtin(local_invocation_index) i: u32) {{
             var x = input[i];
             if i > 50 {{ return; }}
             for (var n = 0u; n < i % 4; n++) {{
                 if x % 2 == 0 {{ x += 3; workgroupBarrier(); x *= 5; }} else {{ x /= 2; }}
             }}
             output[i] = x;
         }}"
    );
    let input = words(64);
    let step =
        |x: u32, _| if x.is_multiple_of(2) { x.wrapping_add(3).wrapping_mul(5) } else { x / 2 };
    let expected: Vec<_> =
        (0..64).map(|i| if i > 50 { 0 } else { (0..i % 4).fold(input[i], step) }).collect();
    assert_eq!(dispatch(&source, [&input, &[0; 64]], [1; 3])[1], expected);
}

/// `expected` is given a lane, the subgroup's inputs, and the lanes for which `condition` holds.
fn subgroup(condition: &str, text: &str, expected: impl Fn(usize, &[u32], &[usize]) -> u32) {
    let size = if condition == "true" { 64 } else { 75 };
    let source = format!(
        "{BUFFERS}
         @compute @workgroup_size({size})
         fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_invocation_id) lane: u32,
                 @builtin(subgroup_size) lanes: u32) {{
             let x = input[i];
             if {condition} {{ output[i] = u32({text}); }}
         }}"
    );
    let input = words(size);
    let [_, found] = dispatch(&source, [&input, &vec![0; input.len()]], [1; 3]);
    for (own, found) in
        input.chunks(SUBGROUP_SIZE as usize).zip(found.chunks(SUBGROUP_SIZE as usize))
    {
        let running: Vec<_> =
            (0..own.len()).filter(|lane| condition == "true" || own[*lane] % 3 != 0).collect();
        for lane in &running {
            assert_eq!(found[*lane], expected(*lane, own, &running), "`{text}` in lane {lane}");
        }
    }
}

#[test]
fn subgroup_operations_count_only_running_invocations() {
    let some = |text, expected: fn(usize, &mut dyn Iterator<Item = (usize, u32)>) -> u32| {
        subgroup("x % 3 != 0", text, |lane, own, running| {
            expected(lane, &mut running.iter().map(|it| (*it, own[*it])))
        });
    };
    some("subgroupAdd(x)", |_, all| all.map(|it| it.1).fold(0, u32::wrapping_add));
    some("subgroupAdd(vec2(f32(x % 9), 1)).x", |_, all| all.map(|it| it.1 % 9).sum());
    some("subgroupAdd(u64(x)) >> 32", |_, all| {
        (all.map(|it| u64::from(it.1)).sum::<u64>() >> 32) as u32
    });
    some("subgroupMin(i32(x))", |_, all| all.map(|it| it.1 as i32).min().unwrap() as u32);
    some("subgroupMax(x)", |_, all| all.map(|it| it.1).max().unwrap());
    some("subgroupXor(x) ^ subgroupAnd(x | 0xff) ^ subgroupOr(lanes)", |_, all| {
        let (xor, and) = all.fold((0, !0), |(xor, and), it| (xor ^ it.1, and & (it.1 | 0xff)));
        xor ^ and ^ SUBGROUP_SIZE
    });
    some("subgroupInclusiveMul(x | 1)", |lane, all| {
        all.filter(|it| it.0 <= lane).map(|it| it.1 | 1).fold(1, u32::wrapping_mul)
    });
    some("subgroupExclusiveAdd(1u)", |lane, all| all.filter(|it| it.0 < lane).count() as u32);
    some("subgroupBallot(x % 2 == 1).x", |_, all| all.map(|it| (it.1 % 2) << it.0).sum());
    some("subgroupBroadcastFirst(x)", |_, all| all.next().unwrap().1);
    some("u32(subgroupAll(x % 3 != 0)) + 2 * u32(subgroupAny(x % 29 == 1))", |_, all| {
        1 + 2 * all.filter(|it| it.1 % 29 == 1).count().min(1) as u32
    });
}

#[test]
fn subgroup_shuffles() {
    subgroup("true", "subgroupBroadcast(x, 5u)", |_, own, _| own[5]);
    subgroup("true", "subgroupShuffle(x, x % lanes)", |lane, own, _| own[own[lane] as usize % 32]);
    subgroup("true", "subgroupShuffleXor(x, 13u)", |lane, own, _| own[lane ^ 13]);
    subgroup("true", "subgroupShuffleUp(x, 6u) * u32(lane >= 6)", |lane, own, _| {
        lane.checked_sub(6).map_or(0, |it| own[it])
    });
    subgroup("true", "subgroupShuffleDown(x, 3u) * u32(lane < 29)", |lane, own, _| {
        own.get(lane + 3).copied().unwrap_or(0)
    });
    subgroup("true", "quadSwapDiagonal(x) ^ quadSwapY(lane)", |lane, own, _| {
        own[lane ^ 3] ^ (lane as u32 ^ 2)
    });
    subgroup("true", "quadBroadcast(x, 2u)", |lane, own, _| own[lane & !3 | 2]);
}

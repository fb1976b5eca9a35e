//! Buffers: their layouts, every pattern of access, and indices that are out of range.

use crate::{dispatch, exact, scatter, words};

/// An index in WGSL, and the same in Rust, of the invocation's number `i`.
type Index = (&'static str, fn(u32) -> u32);

/// No two invocations share an index, unless it is out of range.
const INDICES: [Index; 9] = [
    ("i", |i| i),
    ("i - 5", |i| i.wrapping_sub(5)),
    ("90 - i", |i| 90u32.wrapping_sub(i)),
    ("3 * i + 1", |i| 3 * i + 1),
    ("i ^ 5", |i| i ^ 5),
    ("i / 4 * 9 + i % 4", |i| i / 4 * 9 + i % 4),
    ("i * 37 % 211", |i| i * 37 % 211),
    ("max(i, i % 7)", |i| i),
    ("i * 0x10001", |i| i * 0x10001),
];

#[test]
fn loads_out_of_range_give_zero_and_stores_do_nothing() {
    for (text, index) in INDICES {
        for (ty, width, size) in [("u32", 1, 64), ("vec2u", 2, 8), ("vec4u", 4, 48), ("u64", 2, 16)]
        {
            let source = format!(
                "@group(0) @binding(0) var<storage> input: array<{ty}>;
                 @group(0) @binding(1) var<storage, read_write> loaded: array<{ty}>;
                 @group(0) @binding(2) var<storage, read_write> stored: array<{ty}>;
                 @compute @workgroup_size({size})
                 fn main(@builtin(global_invocation_id) id: vec3u) {{
                     let i = id.x;
                     loaded[i] = input[{text}];
                     if i < 40 || i % 3 != 0 {{ stored[{text}] = input[i]; }}
                 }}"
            );
            for length in [0, 101] {
                let input = words(length * width);
                let buffers = [&input[..], &vec![1; 192 * width as usize], &vec![1; input.len()]];
                let [_, loaded, stored] = dispatch(&source, buffers, [192 / size, 1, 1]);
                let (mut expected_loaded, mut expected_stored) = (Vec::new(), vec![1; input.len()]);
                for (i, part) in (0..192).flat_map(|i| (0..width).map(move |part| (i, part))) {
                    let word = |index: u32| index as usize * width as usize + part as usize;
                    expected_loaded.push(input.get(word(index(i))).copied().unwrap_or(0));
                    if let Some(slot) = expected_stored.get_mut(word(index(i)))
                        && (i < 40 || i % 3 != 0)
                    {
                        *slot = input.get(word(i)).copied().unwrap_or(0);
                    }
                }
                assert_eq!(loaded, expected_loaded, "{ty} at {text}");
                assert_eq!(stored, expected_stored, "{ty} at {text}");
            }
        }
    }
}

#[test]
fn wild_indices_stay_in_their_variable() {
    let declarations = "var<workgroup> before: array<u32, 5>; var<workgroup> hit: array<u32, 5>;
        var<workgroup> after: array<u32, 5>;";
    let body =
        "var left: array<u32, 3>; var own: array<u32, 3>; var right: array<u32, 3>; var v: vec3u;
        hit[a] = 1; own[b] = 1; v[a] = 1;
        return before[b] + after[b] + left[a] + right[a] + (hit[b] | own[a] | v[b] | 1);";
    exact(declarations, body, |_, _| 1);
}

#[test]
fn structs_follow_the_declared_layout() {
    let source = "enable f16;
        struct Item { tag: u32, at: vec3f, turn: mat2x3f, halves: vec2h, last: f16 }
        struct List { count: u32, items: array<Item> }
        struct Constants { first: u32, second: u32, missing: u32 }
        @group(0) @binding(0) var<uniform> scales: array<vec4u, 2>;
        @group(0) @binding(1) var<storage, read_write> list: List;
        var<immediate> constants: Constants;
        @compute @workgroup_size(16)
        fn main(@builtin(local_invocation_index) i: u32) {
            list.count = arrayLength(&list.items) + 100 * constants.second + constants.missing;
            if i >= arrayLength(&list.items) { return; }
            var item = list.items[i];
            item.tag += scales[i % 2].z * constants.first;
            item.at = item.turn[1].zyx;
            item.halves = item.halves.yx;
            item.last = f16(i);
            list.items[i] = item;
        }";
    let list: Vec<u32> = words(4 + 13 * 20 + 19).iter().map(|word| word & 0x3fff_3fff).collect();
    let [_, found] = dispatch(source, [&[0, 0, 2, 0, 0, 0, 3, 0], &list], [1; 3]);
    let mut expected = list;
    expected[0] = 1113;
    for (i, item) in expected[4..].chunks_exact_mut(20).enumerate() {
        item[0] += [14, 21][i % 2];
        (item[4], item[5], item[6]) = (item[14], item[13], item[12]);
        item[16] = item[16].rotate_left(16);
        item[17] = item[17] & !0xffff | u32::from(half::f16::from_f32(i as f32).to_bits());
    }
    assert_eq!(found, expected);
}

#[test]
fn atomics_on_buffers() {
    let source = "struct Totals {
            bins: array<atomic<u32>, 7>, sum: atomic<u32>, least: atomic<i32>, most: atomic<u32>,
            bits: atomic<u32>, product: atomic<u32>, ticket: atomic<u32>, float: atomic<f32>, wide: atomic<u64>,
        }
        @group(0) @binding(0) var<storage> input: array<u32>;
        @group(0) @binding(1) var<storage, read_write> totals: Totals;
        @group(0) @binding(2) var<storage, read_write> seen: array<atomic<u32>>;
        @compute @workgroup_size(50)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            let x = input[id.x];
            atomicAdd(&totals.bins[x % 7], 1u);
            if x % 2 == 0 { atomicSub(&totals.sum, x); }
            atomicMin(&totals.least, i32(x));
            atomicMax(&totals.most, x);
            atomicXor(&totals.bits, x);
            loop {
                let old = atomicLoad(&totals.product);
                if atomicCompareExchangeWeak(&totals.product, old, old * (x | 1)).exchanged { break; }
            }
            atomicOr(&seen[atomicAdd(&totals.ticket, 1u)], 2u);
            atomicExchange(&seen[2000 + id.x], 9u);
            atomicAdd(&totals.float, f32(x % 5));
            atomicAdd(&totals.wide, u64(x));
        }";
    let (input, mut totals) = (words(2000), [0; 16]);
    totals[11] = 1;
    let [_, found, seen] = dispatch(source, [&input, &totals, &[1; 2000]], [40, 1, 1]);
    let all = || input.iter().copied();
    all().for_each(|x| totals[x as usize % 7] += 1);
    let wide: u64 = all().map(u64::from).sum();
    totals[7..].copy_from_slice(&[
        all().filter(|x| x % 2 == 0).fold(0, u32::wrapping_sub),
        all().map(|x| x as i32).min().unwrap() as u32,
        all().max().unwrap(),
        all().fold(0, |bits, x| bits ^ x),
        all().map(|x| x | 1).fold(1, u32::wrapping_mul),
        2000,
        (all().map(|x| x % 5).sum::<u32>() as f32).to_bits(),
        wide as u32,
        (wide >> 32) as u32,
    ]);
    assert_eq!(found, totals);
    assert_eq!(seen, [3; 2000]);
}

#[test]
fn a_store_to_one_place_comes_from_an_invocation_that_ran() {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(64)
        fn main(@builtin(local_invocation_index) i: u32) { if i == 37 { data[0] = data[i]; } }";
    assert_eq!(dispatch(source, [&words(64)], [1; 3])[0][0], scatter(37));
}

#[test]
fn adjacent_halves_move_as_vectors() {
    let source = "enable wgpu_int16;
        @group(0) @binding(0) var<storage> input: array<i16>;
        @group(0) @binding(1) var<storage, read_write> output: array<i16>;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u) { output[id.x] = input[id.x + 1] >> 1; }";
    let input = words(75);
    let halves = |words: &[u32]| -> Vec<i16> {
        words.iter().flat_map(|word| [*word as i16, (word >> 16) as i16]).collect()
    };
    let expected: Vec<_> = halves(&input)[1..].iter().map(|half| half >> 1).chain([0]).collect();
    assert_eq!(halves(&dispatch(source, [&input, &input], [3, 1, 1])[1]), expected);
}

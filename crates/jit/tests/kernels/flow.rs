//! Control flow in which invocations part ways, calls and pointers.

use crate::exact;

#[test]
fn nested_loops_with_every_way_out() {
    let body = "var sum = 0u;
        for (var i = 0u; i < a % 9; i++) {
            if (i + b) % 3 == 0 { continue; }
            var j: u32;
            loop {
                let next = j + 1;
                if j > (b + i) % 5 { break; }
                if sum > 90 + a % 50 { return sum * 1000 + i; }
                if j == 2 { continue; }
                sum += i * j + 1;
                continuing { j = next; break if next == 4; }
            }
            sum += j;
        }
        return sum;";
    exact("", body, |a, b| {
        let mut sum = 0;
        for i in (0..a % 9).filter(|i| i.wrapping_add(b) % 3 != 0) {
            let mut j = 0;
            while j < 4 && j <= b.wrapping_add(i) % 5 {
                if sum > 90 + a % 50 {
                    return sum * 1000 + i;
                }
                sum += if j == 2 { 0 } else { i * j + 1 };
                j += 1;
            }
            sum += j;
        }
        sum
    });
}

#[test]
fn a_counter_that_is_uniform_in_its_loop_differs_after_it() {
    exact("", "var i = 0u; while i < 32 && ((a >> i) & 1) == 0 { i++; } return i;", |a, _| {
        a.trailing_zeros()
    });
}

#[test]
fn switch() {
    let body = "var x = 0u;
        for (var i = 0u; i < 4; i++) {
            switch (a + i) % 7 {
                case 0, 3: { x += 1; if b % 2 == 0 { break; } x *= 5; }
                case 1, default: { x ^= 0x55; continue; }
                case 5: { return x; }
                case 6: {}
            }
            x += 100;
        }
        return x + 9;";
    exact("", body, |a, b| {
        let mut x = 0;
        for i in 0..4 {
            x = match a.wrapping_add(i) % 7 {
                0 | 3 => (x + 1) * if b % 2 == 0 { 1 } else { 5 } + 100,
                5 => return x,
                6 => x + 100,
                _ => x ^ 0x55,
            };
        }
        x + 9
    });
}

#[test]
fn calls_share_private_variables_and_write_through_pointers() {
    let declarations = "struct Pair { low: u32, rest: vec2u }
        var<private> calls = 10u;
        fn split(n: u32) -> Pair { calls++; if n < 4 { return Pair(); } return Pair(n & 3, vec2(n >> 2, 1)); }
        fn bump(to: ptr<function, u32>, by: u32) -> bool { calls += 100; *to += by; return by == 1; }";
    let body = "var pair = split(a);
        for (var i = 0u; i < b % 3; i++) { if b > 9 && bump(&pair.low, i) { pair.rest.y = 7; } }
        return pair.low + pair.rest.x * pair.rest.y + calls;";
    exact(declarations, body, |a, b| {
        let (low, high, factor) = if a < 4 { (0, 0, 0) } else { (a & 3, a >> 2, 1) };
        let bumps = if b > 9 { b % 3 } else { 0 };
        let (added, factor) = if bumps == 2 { (1, 7) } else { (0, factor) };
        u32::wrapping_mul(high, factor).wrapping_add(low + added + 11 + 100 * bumps)
    });
}

#[test]
fn indices_known_only_at_run_time() {
    let sort = "var bytes: array<u32, 8>;
        for (var i = 0u; i < 8; i++) {
            let next = (a >> (4 * i)) & 15;
            var j = i;
            for (; j > 0 && bytes[j - 1] > next; j--) { bytes[j] = bytes[j - 1]; }
            bytes[j] = next;
        }
        return bytes[b % 8];";
    exact("", sort, |a, b| {
        let mut digits: Vec<_> = (0..8).map(|i| (a >> (4 * i)) & 15).collect();
        digits.sort();
        digits[b as usize % 8]
    });
    exact(
        "",
        "var m = mat2x3f(1, 2, 3, 4, 5, 6); m[a % 2][b % 3] = 9; return u32(m[1][1] + 10 * m[b % 2].z);",
        |a, b| {
            let mut m = [[1, 2, 3], [4, 5, 6]];
            m[a as usize % 2][b as usize % 3] = 9;
            m[1][1] + 10 * m[b as usize % 2][2]
        },
    );
    let table = "const PRIMES = array(vec2u(2, 3), vec2u(5, 7), vec2u(11, 13), vec2u(17, 19), vec2u(23, 29));";
    exact(table, "return PRIMES[a % 5][b % 2];", |a, b| {
        [2, 3, 5, 7, 11, 13, 17, 19, 23, 29][(a % 5 * 2 + b % 2) as usize]
    });
    exact("", "let list = array(a, b, 3, a ^ b, 5, 6); return list[b % 6];", |a, b| {
        [a, b, 3, a ^ b, 5, 6][b as usize % 6]
    });
    let mixed = "struct Item { is_set: bool, wide: u64, small: f32 }";
    let body = "var items: array<Item, 70>; items[a % 70] = Item(true, u64(a) << 32, 2);
        if b % 4 == 0 { items = array<Item, 70>(); }
        let item = items[(a + b % 2) % 70]; return u32(item.is_set) + u32(item.wide >> 40) + u32(item.small);";
    exact(mixed, body, |a, b| if b % 4 == 2 { 3 + (a >> 8) } else { 0 });
}

#[test]
fn loops_that_are_written_out_and_loops_that_turn_out_too_long() {
    for (rows, columns) in [(3, 4), (3, 40), (40, 3), (0, 2)] {
        let body = format!(
            "var sums: array<u32, 40>;
             for (var i = 0u; i < {rows}; i++) {{
                 if a % 64 == i {{ return sums[0]; }}
                 for (var j = 0u; j < {columns}; j++) {{
                     if (b + j) % 3 == 0 {{ continue; }}
                     sums[j] += sums[i] + j + 1;
                 }}
             }}
             return sums[1] ^ sums[2];"
        );
        exact("", &body, |a, b| {
            let mut sums = [0u32; 40];
            for i in 0..rows {
                if a as usize % 64 == i {
                    return sums[0];
                }
                for j in (0..columns).filter(|j| b.wrapping_add(*j) % 3 != 0) {
                    sums[j as usize] = sums[j as usize].wrapping_add(sums[i]).wrapping_add(j + 1);
                }
            }
            sums[1] ^ sums[2]
        });
    }
}

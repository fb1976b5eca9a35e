//! Integer operators and built-in functions, with the cases that trap on a processor.

use crate::exact;

fn expression(text: &str, expected: impl Fn(u32, u32) -> u32) {
    exact("", &format!("let x = i32(a); let y = i32(b); return u32({text});"), expected);
}

fn signed(text: &str, expected: impl Fn(i32, i32) -> i32) {
    expression(text, |a, b| expected(a as i32, b as i32) as u32);
}

#[test]
fn division_follows_wgsl() {
    expression("a / b", |a, b| a.checked_div(b).unwrap_or(a));
    expression("a % b", |a, b| a.checked_rem(b).unwrap_or(0));
    expression("(a / 7) ^ (a % 24) ^ (a / 16)", |a, _| (a / 7) ^ (a % 24) ^ (a / 16));
    signed("x / y", |x, y| x.checked_div(y).unwrap_or(x));
    signed("x % y", |x, y| x.checked_rem(y).unwrap_or(0));
    signed("x / -6 + x % 4", |x, _| x / -6 + x % 4);
}

#[test]
fn operators() {
    expression("(a * b - ~a) ^ (a | b) ^ (a & 9)", |a, b| {
        a.wrapping_mul(b).wrapping_sub(!a) ^ (a | b) ^ (a & 9)
    });
    expression("(a << b) ^ (a >> b) ^ (a >> 3)", |a, b| {
        a.wrapping_shl(b) ^ a.wrapping_shr(b) ^ (a >> 3)
    });
    signed("(x >> b) ^ -x", |x, y| x.wrapping_shr(y as u32) ^ x.wrapping_neg());
    expression("dot(vec4u(vec4((a < b), a <= b, (x > y), x >= y)), vec4u(1, 2, 4, 8))", |a, b| {
        let holds = [a < b, a <= b, a as i32 > b as i32, a as i32 >= b as i32];
        (0..4).map(|bit| u32::from(holds[bit]) << bit).sum()
    });
    expression("all(vec2(a != 0, bool(b))) || !any(vec2(a, b) > vec2(2))", |a, b| {
        u32::from(a != 0 && b != 0 || a.max(b) <= 2)
    });
    expression("min(a, b) ^ clamp(a, 3, 300)", |a, b| a.min(b) ^ a.clamp(3, 300));
    signed("max(x, y) ^ abs(x) ^ sign(y)", |x, y| x.max(y) ^ x.wrapping_abs() ^ y.signum());
}

#[test]
fn bits() {
    expression("countOneBits(a)", |a, _| a.count_ones());
    expression("countLeadingZeros(b) + 64 * countTrailingZeros(a)", |a, b| {
        b.leading_zeros() + 64 * a.trailing_zeros()
    });
    expression("reverseBits(a)", |a, _| a.reverse_bits());
    expression("firstLeadingBit(b)", |_, b| b.checked_ilog2().unwrap_or(!0));
    signed("firstLeadingBit(x)", |x, _| 31 - (if x < 0 { !x } else { x }).leading_zeros() as i32);
    expression("firstTrailingBit(a)", |a, _| if a == 0 { !0 } else { a.trailing_zeros() });
    let field = |b: u32| ((b % 37).min(32), (b / 37 % 37).min(32 - (b % 37).min(32)));
    expression("extractBits(a, b % 37, b / 37 % 37)", |a, b| {
        ((u64::from(a) >> field(b).0) & ((1 << field(b).1) - 1)) as u32
    });
    expression("extractBits(x, b % 37, b / 37 % 37)", |a, b| match field(b) {
        (_, 0) => 0,
        (offset, count) => ((a << (32 - offset - count)) as i32 >> (32 - count)) as u32,
    });
    expression("insertBits(a, ~b, b % 37, b / 37 % 37)", |a, b| {
        let mask = (((1u64 << field(b).1) - 1) << field(b).0) as u32;
        a & !mask | (u64::from(!b) << field(b).0) as u32 & mask
    });
}

#[test]
fn packed_bytes() {
    let pairs = |a: u32, b: u32| a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    let bytes = |a, b, each: fn(u8, u8) -> u8| {
        pairs(a, b).rfold(0, |word, (a, b)| word << 8 | u32::from(each(a, b)))
    };
    expression("dot4U8Packed(a, b)", |a, b| {
        pairs(a, b).map(|(a, b)| u32::from(a) * u32::from(b)).sum()
    });
    expression("dot4I8Packed(a, b)", |a, b| {
        pairs(a, b).map(|(a, b)| i32::from(a as i8) * i32::from(b as i8)).sum::<i32>() as u32
    });
    expression("pack4xU8(unpack4xU8(a) + unpack4xU8(b))", |a, b| bytes(a, b, u8::wrapping_add));
    expression("pack4xI8(unpack4xI8(a) * unpack4xI8(b))", |a, b| bytes(a, b, u8::wrapping_mul));
    expression("pack4xU8Clamp(unpack4xU8(a) + unpack4xU8(b))", |a, b| {
        bytes(a, b, u8::saturating_add)
    });
    expression("pack4xI8Clamp(unpack4xI8(a) + unpack4xI8(b))", |a, b| {
        bytes(a, b, |a, b| (a as i8).saturating_add(b as i8) as u8)
    });
}

#[test]
fn sixty_four_bits() {
    let wide = |text: &str, expected: fn(u64, u64) -> u64| {
        let body = format!(
            "let p = (u64(a) << 32) | u64(b); let q = u64(i64(i32(b))); let x = i64(p); let y = i64(q);
             let r = u64({text}); return u32(r) ^ (u32(r >> 32) * 3);"
        );
        exact("enable wgpu_f64;", &body, |a, b| {
            let result = expected(u64::from(a) << 32 | u64::from(b), b as i32 as u64);
            result as u32 ^ ((result >> 32) as u32).wrapping_mul(3)
        });
    };
    wide("p * q + (p >> b) - (q << 7)", |p, q| {
        p.wrapping_mul(q).wrapping_add(p.wrapping_shr(q as u32)).wrapping_sub(q << 7)
    });
    wide("p / q", |p, q| p.checked_div(q).unwrap_or(p));
    wide("x % y", |p, q| (p as i64).checked_rem(q as i64).unwrap_or(0) as u64);
    wide("select(min(x, y), abs(x) >> 9, p < q)", |p, q| {
        (if p < q { (p as i64).wrapping_abs() >> 9 } else { (p as i64).min(q as i64) }) as u64
    });
    wide("bitcast<u64>(f64(x) * 0.5 + f64(f32(q)))", |p, q| {
        (p as i64 as f64 * 0.5 + f64::from(q as f32)).to_bits()
    });
    wide("i64(sqrt(f64(p)))", |p, _| (p as f64).sqrt() as u64);
    let collatz = "var n = u64(a % 1000) << 31; var top = n;
        for (var i = 0u; i < b % 50; i++) { if n % 2 == 1 { n = 3 * n + 1; top += n; } else { n /= 2; } }
        return u32(top >> 8);";
    exact("", collatz, |a, b| {
        let mut n = u64::from(a % 1000) << 31;
        let mut top = n;
        for _ in 0..b % 50 {
            (n, top) = if n % 2 == 1 { (3 * n + 1, top + 3 * n + 1) } else { (n / 2, top) };
        }
        (top >> 8) as u32
    });
}

#[test]
fn sixteen_bits() {
    let body = "return u32(u16(a) * u16(b) / u16(3)) + u32(i32((i16(a) - i16(b)) >> 2));";
    exact("enable wgpu_int16;", body, |a, b| {
        let unsigned = u32::from((a as u16).wrapping_mul(b as u16) / 3);
        unsigned.wrapping_add(((a as i16).wrapping_sub(b as i16) >> 2) as u32)
    });
}

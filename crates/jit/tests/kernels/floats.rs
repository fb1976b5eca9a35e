//! Floating-point operators, conversions and built-in functions.

use std::f64::consts::PI;

use half::f16;

use crate::{check, exact, scatter};

const SPECIAL: [f32; 9] =
    [0.0, -0.0, 1.0, -1.0, 1e-30, 1e-40, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

fn spread(low: f32, high: f32) -> impl Iterator<Item = [f32; 2]> {
    let number = move |seed| low + (high - low) * (scatter(seed) >> 8) as f32 / (1 << 24) as f32;
    (0..2000).map(move |n| [number(n), number(n + 5000)])
}

/// Checks to within `ulps` of the larger of the result and `floor`.
fn close(
    text: &str,
    inputs: impl Iterator<Item = [f32; 2]>,
    ulps: f64,
    floor: f64,
    expected: impl Fn(f64, f64) -> f64,
) {
    let pairs: Vec<_> = inputs.map(|pair| pair.map(f32::to_bits)).collect();
    let body =
        format!("let x = bitcast<f32>(a); let y = bitcast<f32>(b); return bitcast<u32>({text});");
    check("", &body, &pairs, |a, b, found| {
        let [x, y, found] = [a, b, found].map(|bits| f64::from(f32::from_bits(bits)));
        let expected = expected(x, y);
        let size = expected.abs().max(floor).max(f32::MIN_POSITIVE.into());
        found == f64::from(expected as f32)
            || found.is_nan() && expected.is_nan()
            || expected.is_finite()
                && (found - expected).abs() <= ulps * size * f64::from(f32::EPSILON)
    });
}

fn with_special(low: f32, high: f32) -> impl Iterator<Item = [f32; 2]> {
    let special = SPECIAL.into_iter().flat_map(|x| SPECIAL.map(|y| [x, y]));
    spread(low, high).chain(spread(-0.01, 0.01)).chain(special)
}

#[test]
fn exponentials_and_logarithms() {
    close("exp(x)", with_special(-120.0, 100.0), 2.0, 0.0, |x, _| x.exp());
    close("exp2(x)", with_special(-170.0, 140.0), 2.0, 0.0, |x, _| x.exp2());
    close("log(x)", with_special(0.0, 4.0).chain(spread(0.0, 3e38)), 2.0, 0.0, |x, _| x.ln());
    close("log2(x)", with_special(0.0, 4.0), 2.0, 0.0, |x, _| x.log2());
    close("inverseSqrt(x)", with_special(0.0, 9.0), 2.0, 0.0, |x, _| x.sqrt().recip());
}

/// Pairs of floats of every size and sign.
fn whole_range() -> impl Iterator<Item = [f32; 2]> {
    let ends = [[f32::MAX, f32::MIN], [f32::MIN, f32::MIN_POSITIVE], [f32::MIN_POSITIVE, 1.0]];
    (0..20_000).map(|n| [scatter(n), scatter(!n)].map(f32::from_bits)).chain(ends)
}

#[test]
fn sines_of_any_float() {
    // Near a multiple of π/2, all but the last bits of the reduction cancel.
    let multiples = (1..40_000).map(|n| (f64::from(n) * PI / 2.0) as f32);
    let nearest_of_all = [16_367_173.0 * 2f32.powi(72), 2.709_675_4e18, 2.199_938_5e10];
    let hard = multiples.chain(nearest_of_all).map(|x| [x, 0.0]);
    let inputs = || with_special(-9.0, 9.0).chain(spread(1e4, 1e7)).chain(whole_range());
    close("sin(x)", inputs().chain(hard.clone()), 2.0, 0.0, |x, _| x.sin());
    close("cos(x)", inputs().chain(hard.clone()), 2.0, 0.0, |x, _| x.cos());
    close("tan(x)", inputs().chain(hard), 3.0, 0.0, |x, _| x.tan());
}

#[test]
fn large_sines_in_branches_and_loops() {
    let pairs: Vec<_> = spread(-1e5, 1e5).map(|pair| pair.map(f32::to_bits)).collect();
    let body = "var sum = 0f;
        for (var i = 0u; i < b % 5; i++) {
            if ((a >> i) & 1) == 0 { continue; }
            for (var j = 0; j < 2; j++) { sum += sin(ldexp(bitcast<f32>(a), 9 * j + i32(i))); }
        }
        return bitcast<u32>(sum);";
    check("", body, &pairs, |a, b, found| {
        let powers = (0..b % 5).filter(|i| a >> i & 1 == 1).flat_map(|i| [1 << i, 512 << i]);
        let terms = powers.map(|power| (f64::from(f32::from_bits(a)) * f64::from(power)).sin());
        (f64::from(f32::from_bits(found)) - terms.sum::<f64>()).abs() < 1e-5
    });
}

#[test]
fn functions_over_the_whole_range() {
    type Exact = fn(f64) -> f64;
    let functions: [(_, Exact); 15] = [
        ("exp", f64::exp),
        ("exp2", f64::exp2),
        ("log", f64::ln),
        ("log2", f64::log2),
        ("sqrt", f64::sqrt),
        ("inverseSqrt", |x| x.sqrt().recip()),
        ("asin", f64::asin),
        ("acos", f64::acos),
        ("atan", f64::atan),
        ("sinh", f64::sinh),
        ("cosh", f64::cosh),
        ("tanh", f64::tanh),
        ("asinh", f64::asinh),
        ("acosh", f64::acosh),
        ("atanh", f64::atanh),
    ];
    for (name, expected) in functions {
        close(&format!("{name}(x)"), whole_range(), 3.0, 0.0, |x, _| expected(x));
    }
    close("atan2(x, y)", whole_range(), 3.0, 0.0, f64::atan2);
}

#[test]
fn powers_over_the_whole_range() {
    // Each base has an exponent that puts the result anywhere from zero to infinity.
    let bases = whole_range().chain(spread(0.5, 2.0)).chain(spread(0.999, 1.001));
    let inputs = bases.zip(0..).map(|([x, _], n)| {
        let power_of_two = (scatter(n) % 3000) as f32 / 10.0 - 160.0;
        [x.abs(), power_of_two / x.abs().log2()]
    });
    close("pow(x, y)", inputs, 4.0, 0.0, f64::powf);
    let not_negative = with_special(0.0, 8.0).map(|[x, y]| [x.abs(), y]);
    close("pow(x, y)", not_negative, 2.0, 0.0, f64::powf);
}

#[test]
fn inverse_circular_functions() {
    close("asin(x)", with_special(-1.1, 1.1), 3.0, 0.0, |x, _| x.asin());
    close("acos(x)", with_special(-1.1, 1.1), 3.0, 0.0, |x, _| x.acos());
    close("atan(x)", with_special(-9.0, 9.0), 3.0, 0.0, |x, _| x.atan());
    close("atan2(x, y)", with_special(-9.0, 9.0), 3.0, 0.0, f64::atan2);
}

#[test]
fn hyperbolic_functions() {
    close("sinh(x)", with_special(-95.0, 95.0), 3.0, 0.0, |x, _| x.sinh());
    close("cosh(x)", with_special(-95.0, 95.0), 3.0, 0.0, |x, _| x.cosh());
    close("tanh(x)", with_special(-12.0, 12.0), 3.0, 0.0, |x, _| x.tanh());
    close("asinh(x)", with_special(-9.0, 9.0).chain(spread(0.0, 1e30)), 3.0, 0.0, |x, _| x.asinh());
    close("acosh(x)", with_special(0.5, 9.0), 3.0, 0.0, |x, _| x.acosh());
    close("atanh(x)", with_special(-1.1, 1.1), 3.0, 0.0, |x, _| x.atanh());
}

#[test]
fn exact_functions() {
    let inputs = || with_special(-9.0, 9.0).chain([[2.5, 0.5], [-3.5, 0.5]]);
    close("round(x)", inputs(), 0.0, 0.0, |x, _| x.round_ties_even());
    close("floor(x) + 32 * ceil(y) + 1024 * trunc(-x)", inputs(), 0.0, 0.0, |x, y| {
        x.floor() + 32.0 * y.ceil() + 1024.0 * (-x).trunc()
    });
    close("fract(x)", inputs(), 0.0, 0.0, |x, _| x - x.floor());
    close("modf(x).fract - modf(y).whole", inputs(), 0.0, 0.0, |x, y| x - x.trunc() - y.trunc());
    close("min(x, y)", inputs(), 0.0, 0.0, f64::min);
    close("max(x, y)", inputs(), 0.0, 0.0, f64::max);
    close("saturate(x) - clamp(y, -2, 3)", spread(-4.0, 4.0), 0.0, 0.0, |x, y| {
        x.clamp(0.0, 1.0) - y.clamp(-2.0, 3.0)
    });
    close("sign(x) * abs(y)", spread(-4.0, 4.0), 0.0, 0.0, |x, y| x.signum() * y.abs());
    close("step(x, y) + 2 * f32(x != y) + 4 * f32(x >= y)", inputs(), 0.0, 0.0, |x, y| {
        f64::from(u8::from(x <= y) + 2 * u8::from(x != y) + 4 * u8::from(x >= y))
    });
    close("ldexp(x, i32(y * 30))", spread(-9.0, 9.0), 1.0, 0.0, |x, y| {
        x * 2f64.powi((y as f32 * 30.0) as i32)
    });
    close("ldexp(frexp(x).fract, frexp(x).exp)", inputs(), 0.0, 0.0, |x, _| x);
    close("f32(frexp(x).exp)", spread(-99.0, 99.0), 0.0, 0.0, |x, _| x.abs().log2().floor() + 1.0);
}

#[test]
fn formulas() {
    let formula =
        |text, expected: fn(f64, f64) -> f64| close(text, spread(-2.0, 2.0), 8.0, 8.0, expected);
    formula("x * y - x / 3 + fma(x, x, y) - (1 - x * x)", |x, y| {
        x * y - x / 3.0 + 2.0 * x * x + y - 1.0
    });
    formula("(9 * x) % 1.25", |x, _| f64::from(9.0 * x as f32) % 1.25);
    formula("mix(x, y, 0.25) + degrees(radians(x))", |x, y| 1.75 * x + 0.25 * y);
    formula("radians(x)", |x, _| x * PI / 180.0);
    formula("smoothstep(-1, 1, x)", |x, _| {
        let t = ((x + 1.0) / 2.0).clamp(0.0, 1.0);
        t * t * (3.0 - 2.0 * t)
    });
    formula("distance(vec2(x, 1), vec2(2, y)) + length(x)", |x, y| {
        (x - 2.0).hypot(1.0 - y) + x.abs()
    });
    formula("normalize(vec3(x, y, 1)).y", |x, y| y / x.hypot(y).hypot(1.0));
    formula("dot(cross(vec3(x, y, 1), vec3(2, x, y)), vec3(1, 2, 3))", |x, y| {
        (y * y - x) + 2.0 * (2.0 - x * y) + 3.0 * (x * x - 2.0 * y)
    });
    formula("reflect(vec2(x, y), vec2(0.6, 0.8)).x", |x, y| x - 1.2 * (0.6 * x + 0.8 * y));
    formula(
        "faceForward(vec2(x, y), vec2(x, 0), vec2(y, 0)).y",
        |x, y| if x * y < 0.0 { y } else { -y },
    );
    formula("refract(vec2(x, y), vec2(0, 1), 0.5).y", |_, y| -(1.0 - 0.25 * (1.0 - y * y)).sqrt());
}

#[test]
fn matrices() {
    let formula =
        |text, expected: fn(f64, f64) -> f64| close(text, spread(-2.0, 2.0), 8.0, 32.0, expected);
    formula("(mat3x2f(x, 1, 2, y, 3, 4) * vec3(y, x, 1)).y", |x, y| y + x * y + 4.0);
    formula("(vec2(y, x) * mat3x2f(x, 1, 2, y, 3, 4)).z", |x, y| 3.0 * y + 4.0 * x);
    formula("(mat2x2f(x, 1, 2, y) * transpose(mat3x2f(x, 1, 2, y, 3, 4) * 2) [0].xy).x", |x, _| {
        2.0 * x * x + 8.0
    });
    formula("(mat2x2f(x, 1, 2, y) * mat2x2f(3, y, x, 4) - mat2x2f(1, 1, y, 1))[1].x", |x, y| {
        x * x + 8.0 - y
    });
    formula("determinant(mat3x3f(x, 1, 0, 2, y, 1, 0, 3, x))", |x, y| x * (x * y - 3.0) - 2.0 * x);
    formula("determinant(mat4x4f(0, x, 0, 0, y, 1, 0, 0, 1, 2, 3, x, 4, 5, 1, 2))", |x, y| {
        -x * y * (6.0 - x)
    });
}

#[test]
fn conversions_saturate() {
    let float = |bits: u32| if f32::from_bits(bits).is_nan() { 0.0 } else { f32::from_bits(bits) };
    let x = "var x = bitcast<f32>(a); if x != x { x = 0; }";
    exact("", &format!("{x} return u32(x);"), |a, _| (float(a) as u32).min(0xffff_ff00));
    exact("", &format!("{x} return u32(i32(x));"), |a, _| {
        (float(a) as i32).min(0x7fff_ff80) as u32
    });
    exact("", "return bitcast<u32>(f32(a)) ^ bitcast<u32>(f32(i32(b)));", |a, b| {
        (a as f32).to_bits() ^ (b as i32 as f32).to_bits()
    });
}

#[test]
fn halves() {
    let same = |found: u32, expected: f16| {
        found == u32::from(expected.to_bits())
            || expected.is_nan() && f16::from_bits(found as u16).is_nan()
    };
    let half = |bits: u32| f16::from_bits(bits as u16);
    let every: Vec<_> = (0..=0xffff).map(|bits| [bits, scatter(bits)]).collect();
    check("", "return bitcast<u32>(unpack2x16float(a).x);", &every, |a, _, found| {
        found == half(a).to_f32().to_bits() || half(a).is_nan() && f32::from_bits(found).is_nan()
    });
    check("", "return pack2x16float(vec2(bitcast<f32>(b), 0));", &every, |_, b, found| {
        same(found, f16::from_f32(f32::from_bits(b)))
    });
    let body = "let x = bitcast<vec2h>(a).x; let y = bitcast<vec2h>(b);
        return bitcast<u32>(vec2(x * y.x + sqrt(abs(y.y)), 0));";
    check("enable f16;", body, &every, |a, b, found| {
        same(found, half(a) * half(b) + f16::from_f32(half(b >> 16).to_f32().abs().sqrt()))
    });
    close("quantizeToF16(x)", with_special(-7e4, 7e4), 0.0, 0.0, |x, _| {
        f16::from_f32(x as f32).to_f64()
    });
}

#[test]
fn normalised_packing() {
    exact(
        "",
        "return pack4x8unorm(unpack4x8unorm(a)) ^ pack2x16unorm(unpack2x16unorm(b));",
        |a, b| a ^ b,
    );
    let odd = "return pack4x8snorm(unpack4x8snorm(a | 0x01010101)) ^ pack2x16snorm(unpack2x16snorm(b | 0x10001));";
    exact("", odd, |a, b| (a | 0x0101_0101) ^ (b | 0x1_0001));
    exact("", "return bitcast<u32>(unpack4x8snorm(a).w);", |a, _| {
        (f32::from((a >> 24) as i8) / 127.0).max(-1.0).to_bits()
    });
    exact("", "return pack4x8unorm(vec4(f32(a % 3), -f32(b), 0.5, 0));", |a, _| {
        0x80_0000 | if a % 3 == 0 { 0 } else { 255 }
    });
}

//! exp, log, sin and their kin on `f32`, without a branch on which lanes part, so they vectorise.
//!
//! Each reduces its argument to a short interval and sums a polynomial there.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI};

use naga::MathFunction;

use super::arithmetic::with_sign;
use super::reduction::{Wave, reduce};
use crate::builder::Builder;
use crate::ir::{Op, Ty, Value};

/// Adding 1.5 × 2²³ rounds a number to an integer, which is then the low bits of the sum.
const ROUNDER: f64 = 12_582_912.0;
/// Parts of ln 2. The first is short, so that its small multiples are exact.
const LN_2_PARTS: [f64; 2] = [0.693_359_375, LN_2 - 0.693_359_375];

// Least-squares fits on Chebyshev points, the constant term first.
/// (eʳ − 1) / r for |r| ≤ ½ ln 2.
const EXP: &[f64] = &[1.0, 0.5, 1.666654e-1, 4.166635e-2, 8.366785e-3, 1.3941149e-3];
/// (ln(1 + r) − r) / r² for √½ ≤ 1 + r ≤ √2.
const LOG: &[f64] = &[
    -4.9999994e-1,
    3.333366e-1,
    -2.500161e-1,
    1.9973105e-1,
    -1.6575047e-1,
    1.480646e-1,
    -1.4257795e-1,
    9.0042025e-2,
];
/// (atanh s − s) / s³ in s², for |s| ≤ 3 − √8, from its series.
const ATANH: &[f64] = &[1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0];
/// (sin r − r) / r³ in r², for |r| ≤ π/2.
const SIN: &[f64] = &[-1.666666e-1, 8.333068e-3, -1.9809659e-4, 2.6057487e-6];
/// (atan r − r) / r³ in r², for |r| ≤ 1.
const ATAN: &[f64] = &[
    -3.3333325e-1,
    1.9998807e-1,
    -1.4258994e-1,
    1.08771995e-1,
    -8.041786e-2,
    4.937826e-2,
    -2.036002e-2,
    3.9609727e-3,
];

fn polynomial(b: &mut Builder, x: Value, coefficients: &[f64]) -> Value {
    let (last, rest) = coefficients.split_last().expect("a polynomial has a term");
    rest.iter().rfold(b.float(Ty::F32, *last), |sum, coefficient| b.fma(sum, x, *coefficient))
}

/// `r + r³ p(r²)`
fn odd_polynomial(b: &mut Builder, r: Value, coefficients: &[f64]) -> Value {
    let square = b.fmul(r, r);
    let (sum, cube) = (polynomial(b, square, coefficients), b.fmul(square, r));
    b.fma(sum, cube, r)
}

/// Keeps a NaN.
fn clamp(b: &mut Builder, x: Value, low: f64, high: f64) -> Value {
    let x = b.fmax(low, x);
    b.fmin(high, x)
}

/// The integer nearest to `x × factor`: as a float, and in the low bits of an integer.
pub fn nearest(b: &mut Builder, x: Value, factor: f64) -> (Value, Value) {
    let sum = b.fma(x, factor, ROUNDER);
    (b.fsub(sum, ROUNDER), b.float_bits(sum))
}

pub fn subtract_multiple(b: &mut Builder, x: Value, times: Value, parts: &[f64]) -> Value {
    parts.iter().fold(x, |rest, part| b.fma(times, -part, rest))
}

/// The leading 12 bits of a number. The product of two such is exact.
pub fn upper_half(b: &mut Builder, x: Value) -> Value {
    let bits = b.float_bits(x);
    let bits = b.and(bits, !0xfff);
    b.float_from(bits)
}

/// 2ⁿ for the low bits of `n`, which are from −126 to 127.
fn power_of_two(b: &mut Builder, n: Value) -> Value {
    let exponent = b.shl(n, 23);
    let bits = b.add(exponent, 127 << 23);
    b.float_from(bits)
}

/// eʳ × 2ⁿ. Scaling in two steps reaches both infinity and the subnormal numbers.
fn scaled_exp(b: &mut Builder, r: Value, n: Value) -> Value {
    let sum = polynomial(b, r, EXP);
    let near_one = b.fma(sum, r, 1.0);
    let half = b.shr(n, 1);
    let rest = b.sub(n, half);
    let (first, second) = (power_of_two(b, half), power_of_two(b, rest));
    let partly = b.fmul(near_one, first);
    b.fmul(partly, second)
}

/// eˣ × 2^`shift`
fn exp(b: &mut Builder, x: Value, shift: i32) -> Value {
    let x = clamp(b, x, -110.0, 90.0);
    let (times, n) = nearest(b, x, LOG2_E);
    let (r, n) = (subtract_multiple(b, x, times, &LN_2_PARTS), b.add(n, shift as u64));
    scaled_exp(b, r, n)
}

fn exp2(b: &mut Builder, x: Value) -> Value {
    let x = clamp(b, x, -160.0, 130.0);
    let (whole, n) = nearest(b, x, 1.0);
    let fraction = b.fsub(x, whole);
    let r = b.fmul(fraction, LN_2);
    scaled_exp(b, r, n)
}

/// eˣ − 1 for 0 ≤ x ≤ 80, accurate near zero.
fn exp_minus_one(b: &mut Builder, x: Value) -> Value {
    let (times, n) = nearest(b, x, LOG2_E);
    let r = subtract_multiple(b, x, times, &LN_2_PARTS);
    let sum = polynomial(b, r, EXP);
    let (small, scale) = (b.fmul(sum, r), power_of_two(b, n));
    let whole = b.fsub(scale, 1.0);
    b.fma(small, scale, whole)
}

/// The n and r for which a positive x is 2ⁿ (1 + r), with √½ ≤ 1 + r ≤ √2.
fn split(b: &mut Builder, x: Value) -> (Value, Value) {
    const ROOT_HALF: u64 = std::f32::consts::FRAC_1_SQRT_2.to_bits() as u64;
    let is_tiny = b.flt(x, f64::from(f32::MIN_POSITIVE));
    let raised = b.fmul(x, f64::from(1 << 23));
    let normal = b.select(is_tiny, raised, x);
    let bits = b.float_bits(normal);
    let above = b.sub(bits, ROOT_HALF);
    let (exponent, raise) = (b.sar(above, 23), b.and(is_tiny, 23));
    let exponent = b.sub(exponent, raise);
    let exponent = b.convert(Op::SToF, exponent, Ty::F32);
    let mantissa = b.and(above, 0x7f_ffff);
    let mantissa = b.add(mantissa, ROOT_HALF);
    let mantissa = b.float_from(mantissa);
    (exponent, b.fsub(mantissa, 1.0))
}

/// ln x × `unit`
fn log(b: &mut Builder, x: Value, unit: f64) -> Value {
    let (exponent, r) = split(b, x);
    let (sum, square) = (polynomial(b, r, LOG), b.fmul(r, r));
    let near_zero = b.fma(sum, square, r);
    let result = if unit == 1.0 {
        b.fma(exponent, LN_2, near_zero)
    } else {
        b.fma(near_zero, unit, exponent)
    };
    log_anywhere(b, x, result)
}

/// `result` where x is positive and finite, and otherwise what a logarithm is there.
fn log_anywhere(b: &mut Builder, x: Value, result: Value) -> Value {
    let is_finite = b.flt(x, f64::INFINITY);
    let result = b.select(is_finite, result, x);
    let (is_zero, is_outside) = (b.feq(x, 0.0), b.fle(x, 0.0));
    let (infinite, undefined) = (b.float(Ty::F32, f64::NEG_INFINITY), b.float(Ty::F32, f64::NAN));
    let outside = b.select(is_zero, infinite, undefined);
    b.select(is_outside, outside, result)
}

/// log₂ x to about 30 bits, as an [`upper_half`] and the rest.
fn long_log2(b: &mut Builder, x: Value) -> (Value, Value) {
    // ln(1 + r) = 2 atanh s, where s = r / (2 + r).
    const SCALE: f64 = 2.0 * LOG2_E;
    const SCALE_UPPER: f64 = 2955.0 / 1024.0;
    let (exponent, r) = split(b, x);
    let divisor = b.fadd(r, 2.0);
    let inverse = b.fdiv(1.0, divisor);
    let rough = b.fmul(r, inverse);
    let (s_upper, r_upper) = (upper_half(b, rough), upper_half(b, r));
    let (r_lower, negated, left) = (b.fsub(r, r_upper), b.fneg(s_upper), b.fma(s_upper, -2.0, r));
    let left = b.fma(negated, r_upper, left);
    let left = b.fma(negated, r_lower, left);
    let s_lower = b.fmul(left, inverse);
    let s = b.fadd(s_upper, s_lower);
    let square = b.fmul(s, s);
    let (sum, cube) = (polynomial(b, square, ATANH), b.fmul(square, s));
    let (small, missed) = (b.fma(sum, cube, s_lower), b.fmul(s_upper, SCALE - SCALE_UPPER));
    let (large, small) = (b.fmul(s_upper, SCALE_UPPER), b.fma(small, SCALE, missed));
    let whole = b.fadd(large, small);
    let whole = b.fadd(whole, exponent);
    let upper = upper_half(b, whole);
    let lower = b.fsub(exponent, upper);
    let lower = b.fadd(lower, large);
    (log_anywhere(b, x, upper), b.fadd(lower, small))
}

/// The exponent's whole part takes up to 8 bits, so it is computed in two parts.
fn power(b: &mut Builder, x: Value, y: Value) -> Value {
    let ((log_upper, log_lower), y_upper) = (long_log2(b, x), upper_half(b, y));
    let (rough, exact) = (b.fmul(y, log_upper), b.fmul(y_upper, log_upper));
    let (y_lower, lower) = (b.fsub(y, y_upper), b.fmul(y, log_lower));
    let (lower, size) = (b.fma(y_lower, log_upper, lower), b.fabs(rough));
    let (is_in_range, outside) = (b.flt(size, 160.0), clamp(b, rough, -160.0, 160.0));
    let (upper, lower) = (b.select(is_in_range, exact, outside), b.select(is_in_range, lower, 0.0));
    let exponent = b.fadd(upper, lower);
    let (whole, n) = nearest(b, exponent, 1.0);
    let fraction = b.fsub(upper, whole);
    let fraction = b.fadd(fraction, lower);
    let (r, is_zero, is_one) = (b.fmul(fraction, LN_2), b.feq(y, 0.0), b.feq(x, 1.0));
    let (power, gives_one) = (scaled_exp(b, r, n), b.or(is_zero, is_one));
    b.select(gives_one, 1.0, power)
}

/// ln(1 + x), accurate near zero.
fn log_one_plus(b: &mut Builder, x: Value) -> Value {
    let sum = b.fadd(x, 1.0);
    let kept = b.fsub(sum, 1.0);
    let lost = b.fsub(x, kept);
    let (rough, correction) = (log(b, sum, 1.0), b.fdiv(lost, sum));
    let (exact, is_small) = (b.fadd(rough, correction), b.flt(x, 1e7));
    b.select(is_small, exact, rough)
}

fn waves<const N: usize>(b: &mut Builder, x: Value, waves: [Wave; N]) -> [Value; N] {
    reduce(b, x, waves).map(|angle| odd_polynomial(b, angle, SIN))
}

fn atan2(b: &mut Builder, y: Value, x: Value) -> Value {
    let (up, across) = (b.fabs(y), b.fabs(x));
    let is_steep = b.flt(across, up);
    let (short, long) = (b.select(is_steep, across, up), b.select(is_steep, up, across));
    let (ratio, is_diagonal) = (b.fdiv(short, long), b.feq(short, long));
    let ratio = b.select(is_diagonal, 1.0, ratio);
    let is_origin = b.feq(long, 0.0);
    let ratio = b.select(is_origin, short, ratio);
    let angle = odd_polynomial(b, ratio, ATAN);
    let steep = b.fsub(FRAC_PI_2, angle);
    let angle = b.select(is_steep, steep, angle);
    let x = b.float_bits(x);
    let (is_behind, behind) = (b.slt(x, 0), b.fsub(PI, angle));
    let angle = b.select(is_behind, behind, angle);
    with_sign(b, angle, y)
}

/// √(1 − x²)
fn other_leg(b: &mut Builder, x: Value) -> Value {
    let (less, more) = (b.fsub(1.0, x), b.fadd(x, 1.0));
    let square = b.fmul(less, more);
    b.sqrt(square)
}

/// ln(1 + `excess`), or ln 2x where x is too large to square.
fn inverse_hyperbolic(b: &mut Builder, x: Value, excess: Value) -> Value {
    let is_large = b.flt(1e9, x);
    let excess = b.select(is_large, x, excess);
    let result = log_one_plus(b, excess);
    let doubled = b.fadd(result, LN_2);
    b.select(is_large, doubled, result)
}

/// Whether [`function`] computes `fun`.
pub fn covers(fun: MathFunction) -> bool {
    use MathFunction::*;
    matches!(fun, Exp | Exp2 | Log | Log2 | Pow | Sin | Cos | Tan | Asin | Acos | Atan | Atan2)
        || matches!(fun, Sinh | Cosh | Tanh | Asinh | Acosh | Atanh)
}

/// Only `Pow` and `Atan2` use `second`.
pub fn function(b: &mut Builder, fun: MathFunction, x: Value, second: Value) -> Value {
    use MathFunction as F;
    match fun {
        F::Exp => exp(b, x, 0),
        F::Exp2 => exp2(b, x),
        F::Log => log(b, x, 1.0),
        F::Log2 => log(b, x, LOG2_E),
        F::Pow => power(b, x, second),
        F::Sin => waves(b, x, [Wave::Sine])[0],
        F::Cos => waves(b, x, [Wave::Cosine])[0],
        F::Tan => {
            let [sine, cosine] = waves(b, x, [Wave::Sine, Wave::Cosine]);
            b.fdiv(sine, cosine)
        }
        F::Atan2 => atan2(b, x, second),
        F::Atan => {
            let one = b.float(Ty::F32, 1.0);
            atan2(b, x, one)
        }
        F::Asin | F::Acos => {
            let leg = other_leg(b, x);
            if fun == F::Asin { atan2(b, x, leg) } else { atan2(b, leg, x) }
        }
        F::Cosh => {
            let size = b.fabs(x);
            let half = exp(b, size, -1);
            let other_half = b.fdiv(0.25, half);
            b.fadd(half, other_half)
        }
        F::Acosh => {
            let (less, more) = (b.fsub(x, 1.0), b.fadd(x, 1.0));
            let (less_root, more_root) = (b.sqrt(less), b.sqrt(more));
            let excess = b.fma(less_root, more_root, less);
            inverse_hyperbolic(b, x, excess)
        }
        _ => {
            let size = b.fabs(x);
            let size = odd_function(b, fun, size);
            with_sign(b, size, x)
        }
    }
}

/// sinh, tanh, asinh or atanh of a number that isn't negative.
fn odd_function(b: &mut Builder, fun: MathFunction, x: Value) -> Value {
    match fun {
        MathFunction::Sinh => {
            let less = exp_minus_one(b, x);
            let whole = b.fadd(less, 1.0);
            let ratio = b.fdiv(less, whole);
            let twice = b.fadd(less, ratio);
            let (small, large, is_small) = (b.fmul(twice, 0.5), exp(b, x, -1), b.flt(x, 20.0));
            b.select(is_small, small, large)
        }
        MathFunction::Tanh => {
            let twice = b.fadd(x, x);
            let twice = b.fmin(20.0, twice);
            let less = exp_minus_one(b, twice);
            let more = b.fadd(less, 2.0);
            b.fdiv(less, more)
        }
        MathFunction::Asinh => {
            let (square, sum) = (b.fmul(x, x), b.fma(x, x, 1.0));
            let root = b.sqrt(sum);
            let divisor = b.fadd(root, 1.0);
            let root_excess = b.fdiv(square, divisor);
            let excess = b.fadd(x, root_excess);
            inverse_hyperbolic(b, x, excess)
        }
        _ => {
            let (twice, gap) = (b.fadd(x, x), b.fsub(1.0, x));
            let excess = b.fdiv(twice, gap);
            let twice = log_one_plus(b, excess);
            b.fmul(twice, 0.5)
        }
    }
}

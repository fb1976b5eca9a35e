//! Operators and conversions on scalars, with WGSL's rules for the cases that would trap.
//!
//! A 16-bit number is computed in 32 bits and rounded or wrapped after each operation.

use naga::{BinaryOperator, Scalar, ScalarKind, UnaryOperator};

use super::Num;
use super::types::held_as;
use crate::builder::Builder;
use crate::ir::{Op, Ty, Value};

const F16_MAX: f64 = 65504.0;
/// The difference between the exponent biases of `f32` and `f16`, in an `f32`'s exponent field.
const REBIAS: u64 = 112 << 23;
/// The least normal `f16`, 2⁻¹⁴.
const F16_MIN_NORMAL: f64 = 1.0 / 16384.0;

/// Brings the result of an operation back into the range of its type.
pub fn fit(b: &mut Builder, value: Value, scalar: Scalar) -> Num {
    let value = match (scalar.kind, scalar.width) {
        (ScalarKind::Float, 2) => round_to_f16(b, value),
        (ScalarKind::Uint, 2) => b.and(value, 0xffff),
        (ScalarKind::Sint, 2) => {
            let high = b.shl(value, 16);
            b.sar(high, 16)
        }
        _ => value,
    };
    Num { value, scalar }
}

/// `size`, which has no sign bit, with that of `sign`.
pub fn with_sign(b: &mut Builder, size: Value, sign: Value) -> Value {
    let (size, sign) = (b.float_bits(size), b.float_bits(sign));
    let sign = b.and(sign, !(b.ty(size).ones() >> 1));
    let bits = b.or(size, sign);
    b.float_from(bits)
}

pub fn round_to_f16(b: &mut Builder, x: Value) -> Value {
    // Adding a number 2¹³ times as large pushes out the bits that an f16 lacks.
    let size = b.fabs(x);
    let bits = b.float_bits(size);
    let exponent = b.and(bits, 0x7f80_0000);
    let exponent = b.umax(exponent, (127 - 14) << 23);
    let exponent = b.umin(exponent, (127 + 16) << 23);
    let large = b.add(exponent, 13 << 23);
    let large = b.float_from(large);
    let sum = b.fadd(size, large);
    let rounded = b.fsub(sum, large);
    let overflows = b.flt(F16_MAX, rounded);
    let rounded = b.select(overflows, f64::INFINITY, rounded);
    with_sign(b, rounded, x)
}

/// A scalar as it is in memory, zero-extended to an integer.
pub fn to_bits(b: &mut Builder, num: Num) -> Value {
    let bits = b.float_bits(num.value);
    match (num.scalar.kind, num.scalar.width) {
        (ScalarKind::Bool, _) => b.and(bits, 1),
        (ScalarKind::Sint, 2) => b.and(bits, 0xffff),
        (ScalarKind::Float, 2) => {
            let size = b.fabs(num.value);
            let size_bits = b.float_bits(size);
            let normal = b.sub(size_bits, REBIAS);
            let normal = b.shr(normal, 13);
            let normal = b.umin(normal, 0x7c00);
            // One half has 2⁻²⁴, the least subnormal f16, as its last place.
            let tiny = b.fadd(size, 0.5);
            let tiny = b.float_bits(tiny);
            let tiny = b.and(tiny, 0x3ff);
            let is_tiny = b.flt(size, F16_MIN_NORMAL);
            let half = b.select(is_tiny, tiny, normal);
            let is_number = b.feq(size, size);
            let half = b.select(is_number, half, 0x7e00);
            let sign = b.shr(bits, 16);
            let sign = b.and(sign, 0x8000);
            b.or(half, sign)
        }
        _ => bits,
    }
}

/// The inverse of [`to_bits`].
pub fn from_bits(b: &mut Builder, bits: Value, scalar: Scalar) -> Value {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => {
            let is_zero = b.eq(bits, 0);
            b.not(is_zero)
        }
        (ScalarKind::Float, 2) => {
            let size = b.and(bits, 0x7fff);
            let is_finite = b.slt(size, 0x7c00);
            let bias = b.select(is_finite, REBIAS, 2 * REBIAS);
            let normal = b.shl(size, 13);
            let normal = b.add(normal, bias);
            let normal = b.float_from(normal);
            let tiny = b.convert(Op::SToF, size, Ty::F32);
            let tiny = b.fmul(tiny, F16_MIN_NORMAL / 1024.0);
            let is_tiny = b.slt(size, 0x400);
            let size = b.select(is_tiny, tiny, normal);
            let sign = b.shl(bits, 16);
            with_sign(b, size, sign)
        }
        (ScalarKind::Float, _) => b.convert(Op::Bitcast, bits, held_as(scalar)),
        _ => fit(b, bits, scalar).value,
    }
}

pub fn unary(b: &mut Builder, op: UnaryOperator, x: Num) -> Num {
    let value = match (op, x.scalar.kind) {
        (UnaryOperator::Negate, ScalarKind::Float) => return Num { value: b.fneg(x.value), ..x },
        (UnaryOperator::Negate, _) => b.sub(0, x.value),
        (UnaryOperator::LogicalNot | UnaryOperator::BitwiseNot, _) => b.not(x.value),
    };
    fit(b, value, x.scalar)
}

/// The size of a signed integer.
pub fn magnitude(b: &mut Builder, x: Value) -> Value {
    if b.is_small(x) {
        return x;
    }
    let negated = b.sub(0, x);
    b.smax(x, negated)
}

/// `x`, negated where `sign` is negative.
fn signed_like(b: &mut Builder, x: Value, sign: Value) -> Value {
    if b.is_small(sign) {
        return x;
    }
    let flip = b.sar(sign, u64::from(8 * b.ty(sign).bytes() - 1));
    let flipped = b.xor(x, flip);
    b.sub(flipped, flip)
}

pub fn binary(b: &mut Builder, op: BinaryOperator, left: Num, right: Num) -> Num {
    use BinaryOperator as B;
    use ScalarKind::{Float, Sint};
    let (x, y, scalar) = (left.value, right.value, left.scalar);
    if let Some(value) = compare(b, op, scalar.kind, x, y) {
        return Num { value, scalar: Scalar::BOOL };
    }
    let value = match (op, scalar.kind) {
        (B::Add, Float) => b.fadd(x, y),
        (B::Subtract, Float) => b.fsub(x, y),
        (B::Multiply, Float) => b.fmul(x, y),
        (B::Divide, Float) => b.fdiv(x, y),
        (B::Modulo, Float) => {
            let quotient = b.fdiv(x, y);
            let quotient = b.op(Op::Trunc, &[quotient]);
            let whole = b.fmul(quotient, y);
            // Fused, a quotient that was rounded up would leave a remainder of the wrong sign.
            let whole = b.fmin(f64::INFINITY, whole);
            b.fsub(x, whole)
        }
        (B::Add, _) => b.add(x, y),
        (B::Subtract, _) => b.sub(x, y),
        (B::Multiply, _) => b.mul(x, y),
        (B::Divide, Sint) => {
            let sizes = (magnitude(b, x), magnitude(b, y));
            let (quotient, sign) = (b.udiv(sizes.0, sizes.1), b.xor(x, y));
            signed_like(b, quotient, sign)
        }
        (B::Modulo, Sint) => {
            let sizes = (magnitude(b, x), magnitude(b, y));
            let remainder = b.urem(sizes.0, sizes.1);
            signed_like(b, remainder, x)
        }
        (B::Divide, _) => b.udiv(x, y),
        (B::Modulo, _) => b.urem(x, y),
        (B::And | B::LogicalAnd, _) => b.and(x, y),
        (B::InclusiveOr | B::LogicalOr, _) => b.or(x, y),
        (B::ExclusiveOr, _) => b.xor(x, y),
        (_, kind) => {
            let amount = b.convert(Op::Narrow, y, Ty::I32);
            let amount = if scalar.width == 2 { b.and(amount, 15) } else { amount };
            match (op, kind) {
                (B::ShiftLeft, _) => b.shl(x, amount),
                (_, Sint) if !b.is_small(x) => b.sar(x, amount),
                _ => b.shr(x, amount),
            }
        }
    };
    fit(b, value, scalar)
}

fn compare(
    b: &mut Builder,
    op: BinaryOperator,
    kind: ScalarKind,
    x: Value,
    y: Value,
) -> Option<Value> {
    use BinaryOperator as B;
    let (equal, less) = match kind {
        ScalarKind::Float => (Op::FEq, Op::FLt),
        // Vector units compare signed numbers more cheaply.
        _ if b.is_small(x) && b.is_small(y) && b.program.constant(y).is_none() => (Op::Eq, Op::SLt),
        ScalarKind::Sint => (Op::Eq, Op::SLt),
        _ => (Op::Eq, Op::ULt),
    };
    let (op, operands, negated) = match (op, kind) {
        (B::Equal, _) => (equal, [x, y], false),
        (B::NotEqual, _) => (equal, [x, y], true),
        (B::Less, _) => (less, [x, y], false),
        (B::Greater, _) => (less, [y, x], false),
        (B::LessEqual, ScalarKind::Float) => (Op::FLe, [x, y], false),
        (B::GreaterEqual, ScalarKind::Float) => (Op::FLe, [y, x], false),
        (B::LessEqual, _) => (less, [y, x], true),
        (B::GreaterEqual, _) => (less, [x, y], true),
        _ => return None,
    };
    let holds = b.op(op, &operands);
    Some(if negated { b.not(holds) } else { holds })
}

pub fn convert(b: &mut Builder, x: Num, to: Scalar) -> Num {
    use ScalarKind::{Bool, Float, Sint};
    if x.scalar == to {
        return x;
    }
    let ty = held_as(to);
    let value = match (x.scalar.kind, to.kind) {
        (from, Bool) => {
            let zero = b.bits(b.ty(x.value), 0);
            let is_zero = b.op(if from == Float { Op::FEq } else { Op::Eq }, &[x.value, zero]);
            b.not(is_zero)
        }
        (Bool, _) => {
            let one = if to.kind == Float { b.float(ty, 1.0) } else { b.bits(ty, 1) };
            return Num { value: b.select(x.value, one, 0), scalar: to };
        }
        (Float, Float) => b.convert(Op::FResize, x.value, ty),
        (Float, _) => float_to_integer(b, x, to),
        (Sint, Float) => b.convert(Op::SToF, x.value, ty),
        (_, Float) => b.convert(Op::UToF, x.value, ty),
        _ if ty == Ty::I32 => b.convert(Op::Narrow, x.value, ty),
        (Sint, _) => b.convert(Op::SExt, x.value, ty),
        _ => b.convert(Op::ZExt, x.value, ty),
    };
    fit(b, value, to)
}

/// Truncates to the nearest integer that both types can hold.
fn float_to_integer(b: &mut Builder, x: Num, to: Scalar) -> Value {
    let is_signed = to.kind == ScalarKind::Sint;
    let bits = 8 * i32::from(to.width) - i32::from(is_signed);
    let (precision, largest) = match x.scalar.width {
        2 => (11, F16_MAX),
        4 => (24, f64::MAX),
        _ => (53, f64::MAX),
    };
    let high = (2f64.powi(bits) - 2f64.powi((bits - precision).max(0))).min(largest);
    let low = if is_signed { -(2f64.powi(bits).min(largest)) } else { 0.0 };
    let clamped = b.fmax(x.value, low);
    let clamped = b.fmin(clamped, high);
    b.convert(if is_signed { Op::FToS } else { Op::FToU }, clamped, held_as(to))
}

/// The lesser or the greater of two numbers. Of a NaN and a number, the number.
pub fn extreme(b: &mut Builder, greater: bool, x: Num, y: Num) -> Num {
    let (signed, unsigned, float) =
        if greater { (Op::SMax, Op::UMax, Op::FMax) } else { (Op::SMin, Op::UMin, Op::FMin) };
    let is_number = |b: &Builder, value| match (b.program.constant(value), b.ty(value)) {
        (Some(bits), Ty::F32) => !f32::from_bits(bits as u32).is_nan(),
        _ => false,
    };
    let value = match x.scalar.kind {
        ScalarKind::Float if is_number(b, y.value) => b.op(float, &[x.value, y.value]),
        ScalarKind::Float if is_number(b, x.value) => b.op(float, &[y.value, x.value]),
        ScalarKind::Float => {
            let (picked, ordered) = (b.op(float, &[x.value, y.value]), b.feq(y.value, y.value));
            b.select(ordered, picked, x.value)
        }
        ScalarKind::Sint => b.op(signed, &[x.value, y.value]),
        _ => b.op(unsigned, &[x.value, y.value]),
    };
    Num { value, ..x }
}

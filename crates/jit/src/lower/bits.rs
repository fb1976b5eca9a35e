//! The built-in functions on the bits of integers, made of operations that every vector unit has.

use naga::{MathFunction, Scalar, ScalarKind};

use super::Num;
use super::arithmetic::{fit, to_bits};
use crate::builder::Builder;
use crate::ir::{Op, Ty, Value};

/// Runs of `run` ones and `run` zeros by turns, the lowest of ones.
fn stripes(run: u64) -> u64 {
    u64::MAX / ((1 << run) + 1)
}

fn count_ones(b: &mut Builder, mut x: Value) -> Value {
    for run in [1, 2, 4] {
        let high = b.shr(x, run);
        let (high, low) = (b.and(high, stripes(run)), b.and(x, stripes(run)));
        x = b.add(high, low);
    }
    let sums = b.mul(x, u64::MAX / 255);
    b.shr(sums, u64::from(8 * b.ty(x).bytes() - 8))
}

/// The number of bits up to and including the highest that is set.
pub fn bit_length(b: &mut Builder, mut x: Value) -> Value {
    for step in 0..(8 * b.ty(x).bytes()).ilog2() {
        let lower = b.shr(x, 1 << step);
        x = b.or(x, lower);
    }
    count_ones(b, x)
}

pub fn trailing_zeros(b: &mut Builder, x: Value) -> Value {
    let (below, clear) = (b.sub(x, 1), b.not(x));
    let zeros = b.and(below, clear);
    count_ones(b, zeros)
}

/// The bits of the field that `offset` and `count` name, and its clamped offset and count.
fn field(b: &mut Builder, x: Num, offset: Num, count: Num) -> (Value, Value, Value) {
    let width = 8 * u64::from(x.scalar.width);
    let offset = b.umin(offset.value, width);
    let room = b.sub(width, offset);
    let count = b.umin(count.value, room);
    let ty = b.ty(x.value);
    let (ones, spare) = (b.bits(ty, u64::MAX), b.sub(0, count));
    let (low, is_empty) = (b.shr(ones, spare), b.eq(count, 0));
    let low = b.select(is_empty, 0, low);
    (b.shl(low, offset), offset, count)
}

/// `None` if `fun` isn't one of these functions.
pub fn function(b: &mut Builder, fun: MathFunction, arguments: &[Num]) -> Option<Num> {
    let x = arguments[0];
    let (width, is_signed) = (8 * u64::from(x.scalar.width), x.scalar.kind == ScalarKind::Sint);
    let value = match fun {
        MathFunction::CountOneBits => {
            let bits = to_bits(b, x);
            count_ones(b, bits)
        }
        MathFunction::CountLeadingZeros => {
            let bits = to_bits(b, x);
            let length = bit_length(b, bits);
            b.sub(width, length)
        }
        MathFunction::CountTrailingZeros => {
            let zeros = trailing_zeros(b, x.value);
            b.umin(zeros, width)
        }
        MathFunction::FirstTrailingBit => {
            let (zeros, is_zero) = (trailing_zeros(b, x.value), b.eq(x.value, 0));
            b.select(is_zero, u64::MAX, zeros)
        }
        MathFunction::FirstLeadingBit => {
            let sign = if is_signed { b.sar(x.value, width - 1) } else { b.bits(b.ty(x.value), 0) };
            let unlike_sign = b.xor(x.value, sign);
            let length = bit_length(b, unlike_sign);
            b.sub(length, 1)
        }
        MathFunction::ReverseBits => (0..width.ilog2()).fold(x.value, |x, step| {
            let run = 1 << step;
            let (high, low) = (b.shr(x, run), b.and(x, stripes(run)));
            let (high, low) = (b.and(high, stripes(run)), b.shl(low, run));
            b.or(high, low)
        }),
        MathFunction::ExtractBits => {
            let (mask, offset, count) = field(b, x, arguments[1], arguments[2]);
            let kept = b.and(x.value, mask);
            let low = b.shr(kept, offset);
            if is_signed {
                let spare = b.sub(0, count);
                let high = b.shl(low, spare);
                b.sar(high, spare)
            } else {
                low
            }
        }
        MathFunction::InsertBits => {
            let (mask, offset, _) = field(b, x, arguments[2], arguments[3]);
            let moved = b.shl(arguments[1].value, offset);
            let changes = b.xor(x.value, moved);
            let changes = b.and(changes, mask);
            b.xor(x.value, changes)
        }
        _ => return None,
    };
    Some(fit(b, value, x.scalar))
}

/// Packs equal fields into a `u32`, the first lowest.
pub fn pack(b: &mut Builder, fields: &[Value]) -> Num {
    let width = 32 / fields.len() as u64;
    let value = fields.iter().zip(0..).fold(b.int(0), |word, (field, position)| {
        let field = b.and(*field, (1 << width) - 1);
        let field = b.shl(field, position * width);
        b.or(word, field)
    });
    Num { value, scalar: Scalar::U32 }
}

/// The `count` equal fields of a `u32`, the lowest first.
pub fn unpack(b: &mut Builder, word: Value, count: u64, is_signed: bool) -> Vec<Value> {
    let width = 32 / count;
    let fields = (1..=count).map(|end| {
        let high = b.shl(word, 32 - end * width);
        if is_signed { b.sar(high, 32 - width) } else { b.shr(high, 32 - width) }
    });
    fields.collect()
}

/// The integer that stands for 1.0 in a normalised field, when a word has `count` of them.
fn scale(count: u64, is_signed: bool) -> f64 {
    f64::from((1u32 << (32 / count - u64::from(is_signed))) - 1)
}

pub fn pack_normalised(b: &mut Builder, floats: &[Value], is_signed: bool) -> Num {
    let fields = floats.iter().map(|x| {
        let x = b.fmax(*x, if is_signed { -1.0 } else { 0.0 });
        let x = b.fmin(x, 1.0);
        let x = b.fma(x, scale(floats.len() as u64, is_signed), 0.5);
        let x = b.op(Op::Floor, &[x]);
        b.convert(Op::FToS, x, Ty::I32)
    });
    let fields: Vec<_> = fields.collect();
    pack(b, &fields)
}

pub fn unpack_normalised(b: &mut Builder, word: Value, count: u64, is_signed: bool) -> Vec<Value> {
    let floats = unpack(b, word, count, is_signed).into_iter().map(|field| {
        let x = b.convert(Op::SToF, field, Ty::F32);
        let x = b.fdiv(x, scale(count, is_signed));
        if is_signed { b.fmax(x, -1.0) } else { x }
    });
    floats.collect()
}

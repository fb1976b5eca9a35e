//! Reduces the argument of a sine or a cosine to the distance from the function's nearest zero.
//!
//! A moderate argument has a multiple of π subtracted in parts (Cody and Waite). When a lane has a
//! larger one, the gang also multiplies by the bits of 1/2π, in a loop (Payne and Hanek).

use std::f64::consts::{FRAC_1_PI, TAU};

use super::elementary::{nearest, subtract_multiple, upper_half};
use crate::builder::Builder;
use crate::ir::{Def, Join, Label, Op, Region, Stmt, Ty, Value};

/// Up to here a multiple of π/2 has 15 bits, so its products with parts of 9 bits are exact, with
/// or without a fused multiply-add.
const MODERATE: f64 = 32_768.0;
const PI_PARTS: [f64; 4] =
    [201.0 / 64.0, 507.0 / (1 << 19) as f64, 337.0 / (1 << 29) as f64, 1.215_420_125_655_342e-10];
/// 1/2π in base 4096. The largest float times what is left out is under 2⁻⁶⁴.
const DIGITS: [u16; 16] = [
    0x28b, 0xe60, 0xdb9, 0x391, 0x054, 0xa7f, 0x09d, 0x5f4, 0x7d4, 0xd37, 0x703, 0x6d8, 0xa56,
    0x64f, 0x10e, 0x410,
];
const BASE: f64 = 4096.0;
/// Adding these rounds to a multiple of 2⁻¹⁹ and of 2⁻³⁹, on which sums of 32 terms are exact.
const GRIDS: [f64; 2] = [24.0, 24.0 / (1 << 20) as f64];

#[derive(Clone, Copy, PartialEq)]
pub enum Wave {
    Sine,
    Cosine,
}

/// For each wave, an angle of at most about π/2 whose sine is that wave at `x`.
pub fn reduce<const N: usize>(b: &mut Builder, x: Value, waves: [Wave; N]) -> [Value; N] {
    let usual = |b: &mut Builder| {
        waves.map(|wave| {
            let (times, n) = nearest_zero(b, x, FRAC_1_PI, wave);
            let angle = subtract_multiple(b, x, times, &PI_PARTS);
            negate_if_odd(b, angle, n)
        })
    };
    let constant = b.program.constant(x).map(|bits| f64::from(f32::from_bits(bits as u32)));
    if constant.is_some_and(|x| x.abs() <= MODERATE) {
        return usual(b);
    }
    // The whole gang takes the branch or skips it, so no lane is masked.
    let size = b.fabs(x);
    let (is_large, large_lanes) = (b.flt(MODERATE, size), b.fresh(Def::Effect, Ty::I32));
    b.push(Stmt::Ballot { condition: is_large, result: large_lanes });
    let any_is_large = b.ult(0, large_lanes);

    let (label, block, branch) = (new_label(b), b.open(), b.open());
    let [high, middle, low] = turns(b, x);
    let rare = waves.iter().zip(usual(b)).map(|(&wave, usual)| {
        let (times, n) = nearest_zero(b, high, 2.0, wave);
        let rest = b.fma(times, -0.5, high);
        let rest = b.fadd(rest, middle);
        let rest = b.fadd(rest, low);
        let correction = b.fmul(rest, TAU - f64::from(TAU as f32));
        let angle = b.fma(rest, TAU, correction);
        let angle = negate_if_odd(b, angle, n);
        b.select(is_large, angle, usual)
    });
    let rare = rare.collect();
    b.push(Stmt::Exit { label, edge: 0 });
    let body = b.close(branch);
    b.push(Stmt::If { condition: any_is_large, body });
    // Computed on each side, so that it takes no registers across the branch.
    let usual = usual(b);
    b.push(Stmt::Exit { label, edge: 1 });
    let body = b.close(block);
    b.push(Stmt::Block { label, body });
    let results = joined(b, label, [Ty::F32; N]);
    b.program.joins[label] = Join { results: results.into(), edges: vec![rare, usual.into()] };
    results
}

/// The zero that is nearest to `x × factor` half turns, and an integer that is odd if the wave
/// falls there.
fn nearest_zero(b: &mut Builder, x: Value, factor: f64, wave: Wave) -> (Value, Value) {
    if wave == Wave::Sine {
        return nearest(b, x, factor);
    }
    let half_turns = b.fma(x, factor, 0.5);
    let (whole, n) = nearest(b, half_turns, 1.0);
    (b.fsub(whole, 0.5), n)
}

fn negate_if_odd(b: &mut Builder, x: Value, n: Value) -> Value {
    let (bits, flip) = (b.float_bits(x), b.shl(n, 31));
    let bits = b.xor(bits, flip);
    b.float_from(bits)
}

/// Three terms whose sum is x/2π less a whole number, to about 2⁻⁵⁸.
///
/// Half of a float's bits times a digit is exact, and so is dropping that product's whole part.
fn turns(b: &mut Builder, x: Value) -> [Value; 3] {
    let upper = upper_half(b, x);
    let (lower, zero, start) = (b.fsub(x, upper), b.float(Ty::F32, 0.0), b.int(0));
    let table = digits(b);

    let (done, block, label, body) = (new_label(b), b.open(), new_label(b), b.open());
    let first = [start, upper, lower, zero, zero, zero];
    let state = joined(b, label, first.map(|value| b.ty(value)));
    let [offset, upper, lower, mut sums @ ..] = state;
    let digit = b.fresh(Def::Effect, Ty::F32);
    b.push(Stmt::Load { access: b.access(table, offset, 4, 1), results: [digit][..].into() });
    let [upper, lower] = [upper, lower].map(|half| {
        let half = b.fmul(half, 1.0 / BASE);
        let product = b.fmul(half, digit);
        let whole = b.op(Op::Round, &[product]);
        let mut rest = b.fsub(product, whole);
        for (sum, grid) in sums.iter_mut().zip(GRIDS) {
            let raised = b.fadd(rest, grid);
            let part = b.fsub(raised, grid);
            (*sum, rest) = (b.fadd(*sum, part), b.fsub(rest, part));
        }
        sums[2] = b.fadd(sums[2], rest);
        half
    });
    let offset = b.add(offset, 4);
    let is_last = b.eq(offset, 4 * DIGITS.len() as u64);
    b.push(Stmt::If { condition: is_last, body: vec![Stmt::Exit { label: done, edge: 0 }] });
    b.push(Stmt::Repeat { label });
    let next = [[offset, upper, lower], sums].concat();
    b.program.joins[label] = Join { results: state.into(), edges: vec![first.into(), next] };
    let body = b.close(body);
    b.push(Stmt::Loop { label, body });
    let body = b.close(block);
    b.push(Stmt::Block { label: done, body });
    let results = joined(b, done, [Ty::F32; 3]);
    b.program.joins[done] = Join { results: results.into(), edges: vec![sums.into()] };
    results
}

/// [`DIGITS`] as a table of floats.
fn digits(b: &mut Builder) -> Region {
    let (bytes, tables) = (DIGITS.map(|it| f32::from(it).to_ne_bytes()), &mut b.program.tables);
    let bytes = bytes.as_flattened();
    if !tables.ends_with(bytes) {
        tables.extend(bytes);
    }
    Region::Table { start: (tables.len() - bytes.len()) as u32, bytes: bytes.len() as u32 }
}

fn new_label(b: &mut Builder) -> Label {
    b.program.joins.push(Join::default());
    b.program.joins.len() - 1
}

fn joined<const N: usize>(b: &mut Builder, label: Label, types: [Ty; N]) -> [Value; N] {
    std::array::from_fn(|position| b.fresh(Def::Joined(label, position), types[position]))
}

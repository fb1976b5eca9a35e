//! Keeps what instructions do with NaN. naga drops it, and Metal, HLSL and GLSL compilers may
//! assume that no float is NaN, so in the end every test for one looks at the bits.

use halvik_base::Result;
use rspirv::spirv::{GlslStd450Op as Glsl, Op};

use super::constants::is_finite_constant;
use crate::spirv::module::types::{Kind, Numeric};
use crate::spirv::module::{Id, Module, Parts};

/// Emits a test for NaN, unless `value` is known not to be one.
fn is_nan(m: &mut Module, value: Id) -> Result<Option<Id>> {
    let bools = m.bools_for(value)?;
    Ok((!is_finite_constant(m, value)).then(|| m.emit(Op::IsNan, bools, &[value])))
}

/// Makes each comparison of floats test for NaN itself. naga reads the unordered ones as ordered,
/// and a compiler may turn an ordered one that feeds a `Select` into a minimum or maximum.
pub(in crate::spirv) fn float_comparisons(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        let on_numbers = match inst.op() {
            Op::FOrdEqual | Op::FUnordEqual => Op::FOrdEqual,
            Op::FOrdNotEqual | Op::FUnordNotEqual => Op::FOrdNotEqual,
            Op::FOrdLessThan | Op::FUnordLessThan => Op::FOrdLessThan,
            Op::FOrdLessThanEqual | Op::FUnordLessThanEqual => Op::FOrdLessThanEqual,
            Op::FOrdGreaterThan | Op::FUnordGreaterThan => Op::FOrdGreaterThan,
            Op::FOrdGreaterThanEqual | Op::FUnordGreaterThanEqual => Op::FOrdGreaterThanEqual,
            _ => return Ok(false),
        };
        let (ty, a, b) = (inst.result()?.0, inst.id(0)?, inst.id(1)?);
        let mut value = m.emit(on_numbers, ty, &[a, b]);
        for nan in [is_nan(m, a)?, is_nan(m, b)?].into_iter().flatten() {
            value = if inst.op() == on_numbers {
                let number = m.emit(Op::LogicalNot, ty, &[nan]);
                m.emit(Op::LogicalAnd, ty, &[value, number])
            } else {
                m.emit(Op::LogicalOr, ty, &[value, nan])
            };
        }
        m.replace(inst, value)
    })
}

/// Makes `NMin`, `NMax` and `NClamp` pass over a NaN operand by themselves.
pub(in crate::spirv) fn nan_min_max(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        let steps: &[Glsl] = match m.glsl_op(inst) {
            Some(Glsl::NMin) => &[Glsl::FMin],
            Some(Glsl::NMax) => &[Glsl::FMax],
            Some(Glsl::NClamp) => &[Glsl::FMax, Glsl::FMin],
            _ => return Ok(false),
        };
        let (ty, mut a) = (inst.result()?.0, inst.id(2)?);
        for (position, step) in (3..).zip(steps) {
            let b = inst.id(position)?;
            let mut value = m.emit_glsl(*step, ty, &[a, b]);
            for (tested, other) in [(a, b), (b, a)] {
                if let Some(nan) = is_nan(m, tested)? {
                    value = m.emit(Op::Select, ty, &[nan, other, value]);
                }
            }
            a = value;
        }
        m.replace(inst, a)
    })
}

/// Makes `IsNan` and `IsInf` compare bits. For `f64` that would need 64-bit integers, so it stays.
pub(in crate::spirv) fn float_classes(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        let comparison = match inst.op() {
            Op::IsNan => Op::UGreaterThan,
            Op::IsInf => Op::IEqual,
            _ => return Ok(false),
        };
        let mut value = inst.id(0)?;
        let numeric = m.numeric(m.type_of(value)?)?;
        let words = Numeric::U32.with_lanes(numeric.lanes);
        match numeric.bits {
            32 => {}
            16 => {
                let wide = m.numeric_type(words.with_kind(Kind::Float));
                value = m.emit(Op::FConvert, wide, &[value]);
            }
            _ => return Ok(false),
        }
        let bits = m.view_as(value, Kind::Unsigned)?;
        let mask = m.constant(words, 0x7fff_ffff);
        let infinity = m.constant(words, f32::INFINITY.to_bits().into());
        let magnitude = m.emit(Op::BitwiseAnd, m.type_of(bits)?, &[bits, mask]);
        let class = m.emit(comparison, inst.result()?.0, &[magnitude, infinity]);
        m.replace(inst, class)
    })
}

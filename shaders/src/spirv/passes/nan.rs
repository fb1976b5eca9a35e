//! Keeps what instructions do with NaN. naga drops it, and Metal, HLSL and GLSL compilers may
//! assume that no float is NaN, so in the end every test for one looks at the bits.

use halvik_status::Result;
use rspirv::dr::Operand;
use rspirv::spirv::{GlslStd450Op as Glsl, Op};

use super::constants::is_finite_constant;
use crate::spirv::module::{Id, Module, Parts, refs};
use crate::spirv::types::{Kind, Numeric};

/// Emits a test for NaN, unless `value` is known not to be one.
fn is_nan(m: &mut Module, value: Id) -> Result<Option<Id>> {
    let bools = m.bools_for(value)?;
    Ok((!is_finite_constant(m, value)).then(|| m.emit(Op::IsNan, bools, &[value])))
}

/// Writes each unordered comparison as an ordered one, or NaN. `!=` is avoided altogether: naga's
/// back ends disagree on whether it is ordered.
pub(in crate::spirv) fn unordered_comparisons(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        let ordered: &[Op] = match inst.op() {
            Op::FUnordEqual => &[Op::FOrdEqual],
            Op::FUnordLessThan => &[Op::FOrdLessThan],
            Op::FUnordLessThanEqual => &[Op::FOrdLessThanEqual],
            Op::FUnordGreaterThan => &[Op::FOrdGreaterThan],
            Op::FUnordGreaterThanEqual => &[Op::FOrdGreaterThanEqual],
            Op::FUnordNotEqual | Op::FOrdNotEqual => &[Op::FOrdLessThan, Op::FOrdGreaterThan],
            _ => return Ok(false),
        };
        let (ty, a, b) = (inst.result()?.0, inst.id(0)?, inst.id(1)?);
        let mut cases: Vec<_> = ordered.iter().map(|op| m.emit(*op, ty, &[a, b])).collect();
        if inst.op() != Op::FOrdNotEqual {
            cases.extend(is_nan(m, a)?.into_iter().chain(is_nan(m, b)?));
        }
        let any =
            cases[1..].iter().fold(cases[0], |any, case| m.emit(Op::LogicalOr, ty, &[any, *case]));
        m.replace(inst, any)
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
        let (ty, set, mut a) = (inst.result()?.0, inst.id(0)?, inst.id(2)?);
        for (position, step) in (3..).zip(steps) {
            let b = inst.id(position)?;
            let mut operands = refs(&[set, a, b]);
            operands.insert(1, Operand::LiteralExtInstInteger(*step as u32));
            let mut value = m.emit_operands(Op::ExtInst, ty, operands);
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

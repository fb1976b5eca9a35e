//! In SPIR-V the instruction says whether integers are signed; in naga their type does. IREE types
//! every integer as unsigned.

use halvik_base::Result;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{GlslStd450Op as Glsl, Op};

use crate::spirv::module::types::Kind::{self, Signed, Unsigned};
use crate::spirv::module::{Module, Parts};

/// The positions of the operands that an instruction reads with a sign of its own, that sign, and
/// the sign of its result if that is an integer. Comparisons aren't here: naga gets them right.
fn signs(m: &Module, inst: &Instruction) -> Option<(&'static [usize], Kind, Option<Kind>)> {
    let same = |operands, kind| Some((operands, kind, Some(kind)));
    // These work on bits, but naga wants the operand and the result to have one type.
    let of_result = || Some(m.numeric(inst.result_type?).ok()?.kind);
    match inst.op() {
        Op::SDiv | Op::SRem => same(&[0, 1][..], Signed),
        Op::UDiv | Op::UMod => same(&[0, 1], Unsigned),
        Op::SNegate | Op::SConvert | Op::ShiftRightArithmetic | Op::BitFieldSExtract => {
            same(&[0], Signed)
        }
        Op::UConvert | Op::ShiftRightLogical | Op::BitFieldUExtract => same(&[0], Unsigned),
        Op::ShiftLeftLogical | Op::BitCount => same(&[0], of_result()?),
        Op::ConvertSToF => Some((&[0], Signed, None)),
        Op::ConvertUToF => Some((&[0], Unsigned, None)),
        Op::ConvertFToS => same(&[], Signed),
        Op::ConvertFToU => same(&[], Unsigned),
        Op::GroupNonUniformSMin | Op::GroupNonUniformSMax => same(&[2], Signed),
        Op::GroupNonUniformUMin | Op::GroupNonUniformUMax => same(&[2], Unsigned),
        _ => match m.glsl_op(inst)? {
            Glsl::SAbs | Glsl::SSign | Glsl::FindSMsb => same(&[2], Signed),
            Glsl::FindUMsb => same(&[2], Unsigned),
            Glsl::FindILsb => same(&[2], of_result()?),
            Glsl::SMin | Glsl::SMax => same(&[2, 3], Signed),
            Glsl::UMin | Glsl::UMax => same(&[2, 3], Unsigned),
            Glsl::SClamp => same(&[2, 3, 4], Signed),
            Glsl::UClamp => same(&[2, 3, 4], Unsigned),
            Glsl::Ldexp => Some((&[3], Signed, None)),
            _ => None,
        },
    }
}

/// Gives each sign-sensitive instruction operands and a result of its own sign, through bitcasts.
pub(in crate::spirv) fn run(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        let Some((positions, reads, gives)) = signs(m, inst) else { return Ok(false) };
        for &position in positions {
            inst.operands[position] = Operand::IdRef(m.view_as(inst.id(position)?, reads)?);
        }
        if matches!(
            inst.op(),
            Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic
        ) {
            // As in WGSL, whatever is being shifted.
            inst.operands[1] = Operand::IdRef(m.narrow(inst.id(1)?)?);
        }
        let declared = inst.result()?.0;
        let numeric = m.numeric(declared)?;
        let Some(gives) = gives.filter(|gives| *gives != numeric.kind) else { return Ok(false) };
        let ty = m.numeric_type(numeric.with_kind(gives));
        let value = m.emit_operands(inst.op(), ty, inst.operands.clone());
        let value = m.emit(Op::Bitcast, declared, &[value]);
        m.replace(inst, value)
    })
}

/// Builds `SMod`, whose result has the divisor's sign, from `SRem`. naga computes it in floats.
pub(in crate::spirv) fn signed_modulo(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        if inst.op() != Op::SMod {
            return Ok(false);
        }
        let (ty, dividend, divisor) = (inst.result()?.0, inst.id(0)?, inst.id(1)?);
        let (zero, bools) = (m.constant(m.numeric(ty)?, 0), m.bools_for(divisor)?);
        let remainder = m.emit(Op::SRem, ty, &[dividend, divisor]);
        let signs = m.emit(Op::BitwiseXor, ty, &[remainder, divisor]);
        let opposite = m.emit(Op::SLessThan, bools, &[signs, zero]);
        let inexact = m.emit(Op::INotEqual, bools, &[remainder, zero]);
        let wrong = m.emit(Op::LogicalAnd, bools, &[opposite, inexact]);
        let moved = m.emit(Op::IAdd, ty, &[remainder, divisor]);
        let value = m.emit(Op::Select, ty, &[wrong, moved, remainder]);
        m.replace(inst, value)
    })
}

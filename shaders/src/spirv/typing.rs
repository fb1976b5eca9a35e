//! Checks the types of the declarations and instructions that compilers of kernels emit. It catches
//! a damaged file before naga or a Vulkan driver trips over it; it isn't all of SPIR-V's validation.

use halvik_base::Result;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{GlslStd450Op as Glsl, Op, StorageClass};

use super::module::types::{Kind, Numeric};
use super::module::{Id, Module, Parts, malformed};

/// naga panics on a larger type. A runtime-sized array has no such limit.
const MAX_TYPE_BYTES: u64 = naga::valid::MAX_TYPE_SIZE as u64;

pub(super) fn check(m: &Module) -> Result<()> {
    let code = m.raw.functions.iter().flat_map(|function| function.all_inst_iter());
    for inst in m.raw.types_global_values.iter().chain(code) {
        inst.result_type.map(|ty| m.declaration(ty)).transpose()?;
        if !is_well_typed(m, inst)? {
            let result = inst.result_id.map(|id| format!(" %{id}")).unwrap_or_default();
            return Err(malformed(format_args!("Op{:?}{result} has the wrong types", inst.op())));
        }
    }
    Ok(())
}

/// The type of a part of `ty`. An index that is known must be in range, and a struct's is known.
fn part(m: &Module, ty: Id, index: Option<u64>) -> Result<Id> {
    let fits = match (m.declaration(ty)?.op(), index) {
        (Op::TypeStruct, None) => false,
        (Op::TypeStruct | Op::TypeVector | Op::TypeMatrix, Some(index)) => {
            index < m.part_count(ty)?
        }
        (Op::TypeCooperativeMatrixKHR, _) => true,
        _ => m.part_count(ty).is_ok(),
    };
    if !fits {
        return Err(malformed(format_args!("the type %{ty} has no such part")));
    }
    let declaration = m.declaration(ty)?;
    declaration.id(if declaration.op() == Op::TypeStruct { index.unwrap_or(0) as usize } else { 0 })
}

fn is_well_typed(m: &Module, inst: &Instruction) -> Result<bool> {
    let ty = || inst.result().map(|(ty, _)| ty);
    let operand = |index| m.type_of(inst.id(index)?);
    let class = |pointer| m.declaration(pointer).map(|pointer| pointer.operands.first());
    let is_data = |ty| {
        m.declaration(ty)
            .is_ok_and(|ty| !matches!(ty.op(), Op::TypeVoid | Op::TypeFunction | Op::TypePointer))
    };
    let literal_path = |from| {
        (from + 1..inst.operands.len())
            .try_fold(operand(from)?, |ty, at| part(m, ty, Some(inst.literal(at)?.into())))
    };
    Ok(match inst.op() {
        Op::TypeVector => m.numeric(inst.id(0)?)?.lanes == 1,
        Op::TypeArray | Op::TypeStruct => {
            inst.ids().take(if inst.op() == Op::TypeArray { 1 } else { usize::MAX }).all(is_data)
                && m.size_of(inst.result_id.unwrap_or(0))? <= MAX_TYPE_BYTES
        }
        Op::TypeRuntimeArray | Op::TypePointer => inst.ids().all(is_data),
        Op::TypeFunction => inst.ids().all(|ty| m.declaration(ty).is_ok()),
        Op::Constant => m.numeric(ty()?).is_ok_and(|ty| ty.lanes == 1 && ty.kind != Kind::Bool),
        Op::ConstantTrue | Op::ConstantFalse => m.declaration(ty()?)?.op() == Op::TypeBool,
        Op::Variable => {
            let (pointee, is_global) =
                (m.pointee(inst.result()?.1)?, m.global(inst.result()?.1).is_some());
            let is_local = inst.operands[0] == Operand::StorageClass(StorageClass::Function);
            let starts_well =
                inst.ids().all(|id| m.global(id).and_then(|c| c.result_type) == Some(pointee));
            class(ty()?)? == inst.operands.first() && is_global != is_local && starts_well
        }
        Op::Function => m
            .declaration(inst.id(1)?)
            .is_ok_and(|f| f.op() == Op::TypeFunction && f.ids().next() == inst.result_type),
        Op::Load => m.pointee(inst.id(0)?)? == ty()?,
        Op::Store => {
            m.pointee(inst.id(0)?)? == operand(1)?
                && class(operand(0)?)? != Some(&StorageClass::Input.into())
        }
        Op::AccessChain | Op::InBoundsAccessChain => {
            let mut reached = m.pointee(inst.id(0)?)?;
            for index in inst.ids().skip(1) {
                if !is(m.numeric(m.type_of(index)?)?, Class::Integer, 1) {
                    return Ok(false);
                }
                reached = part(m, reached, m.bits_of(index))?;
            }
            reached == m.pointee(inst.result()?.1)? && class(ty()?)? == class(operand(0)?)?
        }
        Op::CompositeExtract => inst.operands.len() > 1 && literal_path(0)? == ty()?,
        Op::CompositeInsert => operand(1)? == ty()? && literal_path(1)? == operand(0)?,
        Op::CompositeConstruct | Op::ConstantComposite => match m.declaration(ty()?)?.op() {
            Op::TypeCooperativeMatrixKHR => true,
            Op::TypeVector => {
                let whole = m.numeric(ty()?)?;
                let parts =
                    inst.ids().map(|id| m.numeric(m.type_of(id)?)).collect::<Result<Vec<_>>>()?;
                parts.iter().all(|part| part.with_lanes(whole.lanes) == whole)
                    && parts.iter().map(|part| part.lanes).sum::<u32>() == whole.lanes
            }
            _ => {
                for (at, id) in (0..).zip(inst.ids()) {
                    if part(m, ty()?, Some(at))? != m.type_of(id)? {
                        return Ok(false);
                    }
                }
                m.part_count(ty()?)? == inst.operands.len() as u64
            }
        },
        Op::VectorShuffle => {
            let (result, a, b) =
                (m.numeric(ty()?)?, m.numeric(operand(0)?)?, m.numeric(operand(1)?)?);
            let in_range = |at| {
                inst.literal(at).is_ok_and(|lane| lane < a.lanes + b.lanes || lane == u32::MAX)
            };
            [a, b].iter().all(|x| x.lanes > 1 && x.with_lanes(result.lanes) == result)
                && inst.operands.len() == 2 + result.lanes as usize
                && (2..inst.operands.len()).all(in_range)
        }
        Op::Phi => inst.ids().step_by(2).all(|value| m.type_of(value).ok() == inst.result_type),
        Op::CopyObject => operand(0)? == ty()?,
        Op::Select => {
            let condition = m.numeric(operand(0)?)?;
            let lanes_fit = condition.lanes == 1 || condition.lanes == m.numeric(ty()?)?.lanes;
            condition.kind == Kind::Bool
                && lanes_fit
                && operand(1)? == ty()?
                && operand(2)? == ty()?
        }
        Op::BranchConditional => is(m.numeric(operand(0)?)?, Class::Bool, 1),
        Op::Switch => is(m.numeric(operand(0)?)?, Class::Integer, 1),
        Op::Bitcast => {
            let (to, from) = (m.numeric(ty()?)?, m.numeric(operand(0)?)?);
            to.bits * to.lanes == from.bits * from.lanes
                && to.kind != Kind::Bool
                && from.kind != Kind::Bool
        }
        Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => {
            let (word, pair) = (operand(0)?, m.declaration(ty()?)?);
            Class::of(m.numeric(word)?) == Class::Integer
                && operand(1)? == word
                && pair.ids().eq([word; 2])
        }
        Op::ControlBarrier | Op::MemoryBarrier => inst.ids().all(|id| m.bits_of(id).is_some()),
        Op::AtomicStore => m.pointee(inst.id(0)?)? == operand(3)?,
        _ if inst.class.opname.starts_with("Atomic") => {
            // Scopes and semantics are constants; the other operands are values.
            let fits = |(at, operand): (usize, &Operand)| match operand {
                Operand::IdRef(id) => at == 0 || m.type_of(*id).ok() == inst.result_type,
                other => other.id_ref_any().and_then(|id| m.bits_of(id)).is_some(),
            };
            m.pointee(inst.id(0)?)? == ty()?
                && m.numeric(ty()?)?.lanes == 1
                && inst.operands.iter().enumerate().all(fits)
        }
        _ => return is_arithmetic_well_typed(m, inst),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Bool,
    Integer,
    Float,
}

impl Class {
    fn of(numeric: Numeric) -> Self {
        match numeric.kind {
            Kind::Bool => Self::Bool,
            Kind::Signed | Kind::Unsigned => Self::Integer,
            Kind::Float => Self::Float,
        }
    }
}

fn is(numeric: Numeric, class: Class, lanes: u32) -> bool {
    Class::of(numeric) == class && numeric.lanes == lanes
}

/// Checks an instruction that works lane by lane, and accepts any other.
fn is_arithmetic_well_typed(m: &Module, inst: &Instruction) -> Result<bool> {
    use Class::{Bool, Float, Integer};
    let within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(inst.op() as u32));
    // What it gives and takes, how many operands, and whether they are as wide as the result.
    let (gives, takes, count, same_width) = match inst.op() {
        Op::ConvertFToU | Op::ConvertFToS => (Integer, Float, 1, false),
        Op::ConvertSToF | Op::ConvertUToF => (Float, Integer, 1, false),
        Op::UConvert | Op::SConvert | Op::BitCount => (Integer, Integer, 1, false),
        Op::FConvert => (Float, Float, 1, false),
        Op::SNegate | Op::Not | Op::BitReverse => (Integer, Integer, 1, true),
        Op::FNegate => (Float, Float, 1, true),
        Op::IAdd | Op::ISub | Op::IMul | Op::UDiv | Op::SDiv | Op::UMod | Op::SRem | Op::SMod => {
            (Integer, Integer, 2, true)
        }
        Op::BitwiseOr | Op::BitwiseXor | Op::BitwiseAnd => (Integer, Integer, 2, true),
        Op::ShiftRightLogical | Op::ShiftRightArithmetic | Op::ShiftLeftLogical => {
            (Integer, Integer, 2, false)
        }
        Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FRem | Op::FMod => (Float, Float, 2, true),
        Op::IsNan | Op::IsInf => (Bool, Float, 1, false),
        Op::LogicalNot => (Bool, Bool, 1, true),
        _ if within(Op::LogicalEqual, Op::LogicalAnd) => (Bool, Bool, 2, true),
        _ if within(Op::IEqual, Op::SLessThanEqual) => (Bool, Integer, 2, false),
        _ if within(Op::FOrdEqual, Op::FUnordGreaterThanEqual) => (Bool, Float, 2, false),
        Op::ExtInst => match m.glsl_op(inst) {
            Some(Glsl::SAbs | Glsl::SSign) => (Integer, Integer, 1, true),
            Some(Glsl::UMin | Glsl::SMin | Glsl::UMax | Glsl::SMax) => (Integer, Integer, 2, true),
            Some(Glsl::UClamp | Glsl::SClamp) => (Integer, Integer, 3, true),
            Some(
                Glsl::FMin
                | Glsl::FMax
                | Glsl::NMin
                | Glsl::NMax
                | Glsl::Pow
                | Glsl::Atan2
                | Glsl::Step,
            ) => (Float, Float, 2, true),
            Some(Glsl::FClamp | Glsl::NClamp | Glsl::Fma | Glsl::FMix | Glsl::SmoothStep) => {
                (Float, Float, 3, true)
            }
            // The rest up to here are the functions of one float.
            Some(op) if op as u32 <= Glsl::InverseSqrt as u32 => (Float, Float, 1, true),
            _ => {
                return Ok(m
                    .raw
                    .ext_inst_imports
                    .iter()
                    .any(|set| set.result_id == inst.ids().next()));
            }
        },
        _ => return Ok(true),
    };
    let ty = inst.result()?.0;
    if m.declaration(ty)?.op() == Op::TypeCooperativeMatrixKHR {
        return Ok(true);
    }
    let result = m.numeric(ty)?;
    let operands = inst.ids().skip(usize::from(inst.op() == Op::ExtInst));
    let operands = operands.map(|id| m.numeric(m.type_of(id)?)).collect::<Result<Vec<_>>>()?;
    let fits = |operand: &Numeric| {
        is(*operand, takes, result.lanes) && (!same_width || operand.bits == result.bits)
    };
    Ok(Class::of(result) == gives && operands.len() == count && operands.iter().all(fits))
}

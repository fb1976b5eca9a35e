//! Expands the instructions that give a low and a high word, which naga lacks. IREE builds 64-bit
//! integers from them.

use halvik_base::Result;
use rspirv::spirv::Op;

use crate::spirv::module::{Id, Module, Parts};

pub(in crate::spirv) fn run(m: &mut Module) -> Result<()> {
    m.rewrite(|m, inst| {
        let op = inst.op();
        let low_op = match op {
            Op::IAddCarry => Op::IAdd,
            Op::ISubBorrow => Op::ISub,
            Op::UMulExtended | Op::SMulExtended => Op::IMul,
            _ => return Ok(false),
        };
        let (a, b) = (inst.id(0)?, inst.id(1)?);
        let ty = m.type_of(a)?;
        let low = m.emit(low_op, ty, &[a, b]);
        let high = match op {
            Op::IAddCarry => is_below(m, ty, low, a)?,
            Op::ISubBorrow => is_below(m, ty, a, b)?,
            Op::UMulExtended => high_product(m, ty, a, b)?,
            _ => {
                // Read as unsigned, a negative factor is 2ⁿ too large, which adds the other factor
                // to the high word.
                let numeric = m.numeric(ty)?;
                let top = m.constant(numeric, (numeric.bits - 1).into());
                [(a, b), (b, a)].into_iter().fold(high_product(m, ty, a, b)?, |high, (x, other)| {
                    let negative = m.emit(Op::ShiftRightArithmetic, ty, &[x, top]);
                    let excess = m.emit(Op::BitwiseAnd, ty, &[negative, other]);
                    m.emit(Op::ISub, ty, &[high, excess])
                })
            }
        };
        let pair = m.emit(Op::CompositeConstruct, inst.result()?.0, &[low, high]);
        m.replace(inst, pair)
    })
}

/// One where `a < b`, and zero elsewhere.
fn is_below(m: &mut Module, ty: Id, a: Id, b: Id) -> Result<Id> {
    let (numeric, bools) = (m.numeric(ty)?, m.bools_for(a)?);
    let [zero, one] = [0, 1].map(|value| m.constant(numeric, value));
    let below = m.emit(Op::ULessThan, bools, &[a, b]);
    Ok(m.emit(Op::Select, ty, &[below, one, zero]))
}

/// The high word of an unsigned product, by long multiplication of half words.
fn high_product(m: &mut Module, ty: Id, a: Id, b: Id) -> Result<Id> {
    let numeric = m.numeric(ty)?;
    let half = numeric.bits / 2;
    let (shift, mask) = (m.constant(numeric, half.into()), m.constant(numeric, (1 << half) - 1));
    let mut op = |op, x, y| m.emit(op, ty, &[x, y]);
    let [a0, b0] = [a, b].map(|x| op(Op::BitwiseAnd, x, mask));
    let [a1, b1] = [a, b].map(|x| op(Op::ShiftRightLogical, x, shift));
    let [p00, p01, p10, p11] =
        [(a0, b0), (a0, b1), (a1, b0), (a1, b1)].map(|(x, y)| op(Op::IMul, x, y));
    let carry = op(Op::ShiftRightLogical, p00, shift);
    let first = op(Op::IAdd, p10, carry);
    let first_low = op(Op::BitwiseAnd, first, mask);
    let second = op(Op::IAdd, p01, first_low);
    let carries = [first, second].map(|sum| op(Op::ShiftRightLogical, sum, shift));
    Ok(carries.into_iter().fold(p11, |sum, carry| op(Op::IAdd, sum, carry)))
}

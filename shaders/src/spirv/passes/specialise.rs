//! Turns specialisation constants into plain ones, since wgpu passes no values to SPIR-V.

use halvik_base::{Result, ensure};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Decoration, Op};

use crate::spirv::module::{Module, Parts};

/// Gives the constant with id `n` the value `values[n]`. The others keep their defaults.
pub(in crate::spirv) fn run(m: &mut Module, values: &[u32]) -> Result<()> {
    for index in 0..m.raw.types_global_values.len() {
        let inst = &m.raw.types_global_values[index];
        let number = inst.result_id.and_then(|id| m.number(id, None, Decoration::SpecId));
        let value = number.and_then(|number| values.get(number as usize).copied());
        let mut operands = inst.operands.clone();
        let op = match (inst.op(), value) {
            (Op::SpecConstantTrue | Op::SpecConstantFalse, Some(0)) => Op::ConstantFalse,
            (Op::SpecConstantFalse, None) => Op::ConstantFalse,
            (Op::SpecConstantTrue | Op::SpecConstantFalse, _) => Op::ConstantTrue,
            (Op::SpecConstantComposite, _) => Op::ConstantComposite,
            (Op::SpecConstant, None) => Op::Constant,
            (Op::SpecConstant, Some(value)) => {
                let bits = m.numeric(inst.result()?.0)?.bits;
                ensure!(
                    bits == 32,
                    InvalidArgument,
                    "a specialisation constant has {bits} bits, but executable constants have 32"
                );
                operands = vec![Operand::LiteralBit32(value)];
                Op::Constant
            }
            _ => continue,
        };
        m.raw.types_global_values[index] =
            Instruction::new(op, inst.result_type, inst.result_id, operands);
    }
    m.undecorate(&[Decoration::SpecId]);
    Ok(())
}

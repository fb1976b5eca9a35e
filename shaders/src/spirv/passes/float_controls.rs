//! A Vulkan driver may assume that no float is infinite, NaN or -0, unless a kernel says otherwise.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Capability, ExecutionMode, Op};

use crate::spirv::module::{Module, Parts};

/// Has the driver keep those, in the floats of each of `widths` that the kernel has.
pub(in crate::spirv) fn keep_special_floats(m: &mut Module, widths: &[u32]) {
    let raw = &mut m.raw;
    let mode = Operand::ExecutionMode(ExecutionMode::SignedZeroInfNanPreserve);
    let capability = Operand::Capability(Capability::SignedZeroInfNanPreserve);
    // Its own float controls may be of a kind that can't be mixed with these.
    let has_its_own = raw.extensions.iter().flat_map(|it| &it.operands).any(
        |it| matches!(it, Operand::LiteralString(name) if name.starts_with("SPV_KHR_float_controls")),
    );
    if has_its_own || raw.execution_modes.iter().any(|it| it.operands.contains(&mode)) {
        return;
    }
    let floats = raw.types_global_values.iter().filter(|it| it.op() == Op::TypeFloat);
    let used: Vec<_> = floats.flat_map(|it| it.operands.first()).collect();
    let widths = widths.iter().map(|it| Operand::LiteralBit32(*it)).filter(|it| used.contains(&it));
    let statement = |op, operands| Instruction::new(op, None, None, operands);
    let entry = raw.entry_points.first().and_then(|it| it.operands.get(1));
    let modes = entry.into_iter().cycle().zip(widths).map(|(entry, width)| {
        statement(Op::ExecutionMode, vec![entry.clone(), mode.clone(), width])
    });
    let modes: Vec<_> = modes.collect();
    if !modes.is_empty() {
        let extension = Operand::LiteralString("SPV_KHR_float_controls".into());
        raw.extensions.push(statement(Op::Extension, vec![extension]));
        raw.capabilities.push(statement(Op::Capability, vec![capability]));
        raw.execution_modes.extend(modes);
    }
}

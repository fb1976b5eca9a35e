//! Turns a kernel that takes its buffers by device address into one that has bindings.
//!
//! Its push constants start with the address of a table, whose entry `n` is the address of binding
//! `n`. The compiler only ever loads an entry and takes it for a pointer to a buffer's block.

use foldhash::HashMap;
use halvik_base::{Result, ensure};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{AddressingModel, Capability, Decoration, Op, StorageClass};

use super::push_constants;
use crate::kernel::MAX_BINDINGS;
use crate::spirv::module::types::Numeric;
use crate::spirv::module::{Id, Module, NO_ADDRESSES, Parts};

/// What a value is, on the way from the table to a buffer.
#[derive(Clone, Copy)]
enum Stage {
    Table,
    Entry(u32),
    Address(u32),
    Buffer(Id),
}

/// The kernel's own `constant_count` constants come after `root_words` others.
pub(in crate::spirv) fn run(m: &mut Module, root_words: u32, constant_count: u32) -> Result<()> {
    redeclare(m);
    push_constants::without_first(m, root_words, constant_count.max(1))?;
    let (mut stages, mut variables) = (HashMap::default(), HashMap::default());
    m.rewrite(|m, inst| {
        let from = inst.id(0).ok().and_then(|id| stages.get(&id).copied());
        let stage = match (inst.op(), from) {
            (Op::ConvertUToPtr, Some(Stage::Address(binding))) => {
                let block = m.declaration(inst.result()?.0)?.id(1)?;
                let declare = || buffer(m, binding, block);
                Stage::Buffer(*variables.entry((binding, block)).or_insert_with(declare))
            }
            (Op::ConvertUToPtr, _) => {
                let first = m.declaration(m.declaration(inst.result()?.0)?.id(1)?)?.id(0)?;
                let is_table = m.declaration(first)?.op() == Op::TypePointer;
                ensure!(is_table, Unimplemented, "{}", NO_ADDRESSES);
                Stage::Table
            }
            (Op::AccessChain, Some(Stage::Table)) => {
                let index = m.bits_of(inst.id(1)?).unwrap_or(u64::MAX);
                ensure!(index < MAX_BINDINGS as u64, Unimplemented, "{}", NO_ADDRESSES);
                Stage::Entry(index as u32)
            }
            (Op::Load, Some(Stage::Entry(binding)))
            | (Op::ConvertPtrToU, Some(Stage::Address(binding))) => Stage::Address(binding),
            _ => return bind(m, inst, &stages).map(|()| false),
        };
        stages.insert(inst.result()?.1, stage);
        Ok(true)
    })?;
    // The names of values that are gone.
    m.raw.debug_names.clear();
    Ok(())
}

/// Makes it a module of logical addresses, whose pointers are into storage buffers.
fn redeclare(m: &mut Module) {
    let addresses = Operand::Capability(Capability::PhysicalStorageBufferAddresses);
    m.raw.capabilities.retain(|it| !it.operands.contains(&addresses));
    for operand in m.raw.all_inst_iter_mut().flat_map(|it| &mut it.operands) {
        match operand {
            Operand::AddressingModel(it) => *it = AddressingModel::Logical,
            Operand::StorageClass(it @ StorageClass::PhysicalStorageBuffer) => {
                *it = StorageClass::StorageBuffer;
            }
            Operand::LiteralString(it) if it.ends_with("_physical_storage_buffer") => {
                *it = "SPV_KHR_storage_buffer_storage_class".to_owned();
            }
            _ => {}
        }
    }
    m.reindex();
}

fn buffer(m: &mut Module, binding: u32, block: Id) -> Id {
    if m.decoration(block, None, Decoration::Block).is_none() {
        m.decorate(block, None, Decoration::Block, None);
    }
    let variable = m.variable(StorageClass::StorageBuffer, block);
    m.decorate(variable, None, Decoration::DescriptorSet, Some(0));
    m.decorate(variable, None, Decoration::Binding, Some(binding));
    variable
}

/// Gives an instruction the variables in place of pointers, and the 32-bit indices that those take.
fn bind(m: &mut Module, inst: &mut Instruction, stages: &HashMap<Id, Stage>) -> Result<()> {
    for id in inst.operands.iter_mut().filter_map(Operand::id_ref_any_mut) {
        match stages.get(id) {
            Some(&Stage::Buffer(variable)) => *id = variable,
            other => ensure!(other.is_none(), Unimplemented, "{}", NO_ADDRESSES),
        }
    }
    match inst.op() {
        Op::AccessChain | Op::InBoundsAccessChain => {
            for index in inst.operands.iter_mut().skip(1).filter_map(Operand::id_ref_any_mut) {
                if m.numeric(m.type_of(*index)?)?.bits == 64 {
                    let (word, known) = (m.numeric_type(Numeric::U32), m.bits_of(*index));
                    *index = match known {
                        Some(bits) => m.u32(bits as u32),
                        None => m.emit(Op::UConvert, word, &[*index]),
                    };
                }
            }
        }
        // What follows is an alignment.
        Op::Load => inst.operands.truncate(1),
        Op::Store => inst.operands.truncate(2),
        _ => {}
    }
    Ok(())
}

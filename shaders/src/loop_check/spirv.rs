//! The check, in SPIR-V.

use halvik_base::{Result, error};
use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{
    Decoration, FunctionControl, LoopControl, Op, SelectionControl, StorageClass, Word,
};

use super::STEPS;

pub(super) fn has_loop(words: &[u32]) -> bool {
    let is_loop = |inst: &dr::Instruction| inst.class.opcode == Op::LoopMerge;
    dr::load_words(words).map_or(true, |module| module.all_inst_iter().any(is_loop))
}

pub(super) fn add(words: &[u32], binding: u32) -> Result<Vec<u32>> {
    let failed = |cause: &dyn std::fmt::Display| error!(Internal, "can't check its loops: {cause}");
    let module = dr::load_words(words).map_err(|cause| failed(&cause))?;
    let mut b = Builder::new_from_module(module);
    wrap(&mut b, binding).map_err(|cause| failed(&cause))?;
    Ok(b.module().assemble())
}

/// Declares the report's buffer, and gives it and the type of a pointer to one of its words.
fn declare_report(b: &mut Builder, word: Word, binding: u32) -> (Word, Word) {
    let version = b.version().unwrap_or_default();
    let (class, decoration) = match version < (1, 3) {
        true => (StorageClass::Uniform, Decoration::BufferBlock),
        false => (StorageClass::StorageBuffer, Decoration::Block),
    };
    let block = b.id();
    b.type_struct_id(Some(block), [word; 2]);
    b.decorate(block, decoration, []);
    for member in 0..2 {
        b.member_decorate(block, member, Decoration::Offset, [Operand::LiteralBit32(4 * member)]);
    }
    let pointer = b.type_pointer(None, class, block);
    let report = b.variable(pointer, None, class, None);
    b.decorate(report, Decoration::DescriptorSet, [Operand::LiteralBit32(0)]);
    b.decorate(report, Decoration::Binding, [Operand::LiteralBit32(binding)]);
    if version >= (1, 4) {
        b.module_mut().entry_points[0].operands.push(Operand::IdRef(report));
    }
    (report, b.type_pointer(None, class, word))
}

/// Adds an entry point that calls the old one.
fn wrap(b: &mut Builder, binding: u32) -> Result<(), dr::Error> {
    let (void, boolean, word) = (b.type_void(), b.type_bool(), b.type_int(32, 0));
    let (report, pointer) = declare_report(b, word, binding);
    let [zero, one, further, steps] = [0, 1, STEPS - 1, STEPS].map(|it| b.constant_bit32(word, it));
    let signature = b.type_function(void, []);
    let main = b.begin_function(void, None, FunctionControl::NONE, signature)?;
    let module = b.module_mut();
    let kernel = std::mem::replace(&mut module.entry_points[0].operands[1], Operand::IdRef(main));
    module.execution_modes.iter_mut().for_each(|mode| mode.operands[0] = Operand::IdRef(main));
    let [start, head, again, after, cut, end, new] = [(); 7].map(|()| b.id());

    b.begin_block(Some(start))?;
    b.function_call(void, None, kernel.unwrap_id_ref(), [])?;
    let source = b.access_chain(pointer, None, report, [one])?;
    let first = b.load(word, None, source, None, [])?;
    let last = b.i_add(word, None, first, further)?;
    b.branch(head)?;

    b.begin_block(Some(head))?;
    let old = b.phi(word, None, [(first, start), (new, again)])?;
    b.i_add(word, Some(new), old, one)?;
    let is_done = b.u_greater_than(boolean, None, new, last)?;
    b.loop_merge(after, again, LoopControl::DONT_UNROLL, [])?;
    b.branch_conditional(is_done, after, again, [])?;
    b.begin_block(Some(again))?;
    b.branch(head)?;

    b.begin_block(Some(after))?;
    let is_cut = b.i_not_equal(boolean, None, new, steps)?;
    b.selection_merge(end, SelectionControl::NONE)?;
    b.branch_conditional(is_cut, cut, end, [])?;
    b.begin_block(Some(cut))?;
    let flag = b.access_chain(pointer, None, report, [zero])?;
    b.store(flag, one, None, [])?;
    b.branch(end)?;
    b.begin_block(Some(end))?;
    b.ret()?;
    b.end_function()
}

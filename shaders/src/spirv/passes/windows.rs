//! Takes one buffer as several windows, and makes each access pick the one that holds its element.

use halvik_base::{Result, bail, ensure};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Decoration, Op, SelectionControl, StorageClass};

use crate::kernel::Split;
use crate::spirv::module::access::{Accesses, Place};
use crate::spirv::module::types::Numeric;
use crate::spirv::module::{Id, Module, Parts, malformed, refs};

/// Replaces `variable`, a struct that ends in an array, with the variables that it returns.
pub(in crate::spirv) fn run(m: &mut Module, variable: Id, split: Split) -> Result<Vec<Id>> {
    let Some((_, class)) = m.variables().into_iter().find(|(id, _)| *id == variable) else {
        return Err(malformed("a buffer has no variable"));
    };
    let block = m.pointee(variable)?;
    let tail = m.part_count(block)?.saturating_sub(1);
    let windows = declare(m, variable, class, split.count)?;

    let mut accesses = Accesses::new(m, |id| id == variable)?;
    m.rewrite(|m, inst| {
        if accesses.follow(m, inst)? {
            return Ok(true);
        }
        let Some(mut place) = inst.ids().find_map(|id| accesses.place(id)).cloned() else {
            return Ok(false);
        };
        if inst.op() == Op::ArrayLength {
            // Only the last window can be short.
            let (ty, last) = (inst.result()?.0, split.count - 1);
            inst.operands[0] = Operand::IdRef(windows[last as usize]);
            let rest = m.emit_operands(Op::ArrayLength, ty, inst.operands.clone());
            let before = m.u32(last * split.elements);
            let length = m.emit(Op::IAdd, ty, &[before, rest]);
            return m.replace(inst, length);
        }
        ensure!(
            matches!(inst.op(), Op::Load | Op::Store) || inst.class.opname.starts_with("Atomic"),
            Unimplemented,
            "a binding over the device's limit can't be split, because of Op{:?}",
            inst.op()
        );
        match place.indices[..] {
            [member, ..] if m.bits_of(member) != Some(tail) => {
                place.variable = windows[0];
                inst.operands[0] = Operand::IdRef(place.pointer(m));
                Ok(false)
            }
            [_, _, ..] => accesses.outline(m, inst, place, |m, place, access| {
                pick(m, place, &access, &windows, split.elements)
            }),
            _ => bail!(Unimplemented, "a binding over the device's limit is copied as a whole"),
        }
    })?;
    Ok(windows)
}

/// Declares the windows: like `variable`, but ending in a runtime-sized array.
fn declare(m: &mut Module, variable: Id, class: StorageClass, count: u32) -> Result<Vec<Id>> {
    let block = open_block(m, m.pointee(variable)?)?;
    let windows: Vec<_> = (0..count).map(|_| m.variable(class, block)).collect();
    windows.iter().for_each(|window| copy_decorations(m, variable, *window));
    Ok(windows)
}

/// A struct like `block`, which ends in an array, but with that array runtime-sized.
pub(super) fn open_block(m: &mut Module, block: Id) -> Result<Id> {
    let tail = m.part_count(block)?.saturating_sub(1);
    let array = m.part(block, tail)?.0;
    if m.declaration(array)?.op() != Op::TypeArray {
        return Ok(block);
    }
    let open = m.declare(Op::TypeRuntimeArray, None, refs(&[m.part(array, 0)?.0]));
    m.decorate(open, None, Decoration::ArrayStride, m.number(array, None, Decoration::ArrayStride));
    let mut members = m.declaration(block)?.operands.clone();
    members[tail as usize] = Operand::IdRef(open);
    let opened = m.declare(Op::TypeStruct, None, members);
    copy_decorations(m, block, opened);
    Ok(opened)
}

fn copy_decorations(m: &mut Module, from: Id, to: Id) {
    let decorations: Vec<_> = m.decorations(from).cloned().collect();
    decorations.into_iter().for_each(|decoration| m.annotate(to, decoration));
}

/// Writes a function that does `access` in the right window. An index past the end goes to the last
/// window and is still past its end, for a bounds check to find.
fn pick(
    m: &mut Module,
    mut place: Place,
    access: &Instruction,
    windows: &[Id],
    elements: u32,
) -> Result<()> {
    let index = m.narrow(place.indices[1])?;
    let (word, bools) = (m.numeric_type(Numeric::U32), m.bools_for(index)?);
    for (number, window) in (0..).zip(windows) {
        let next = (number as usize + 1 < windows.len()).then(|| m.fresh_id());
        if let Some(next) = next {
            let (end, here) = (m.u32((number + 1) * elements), m.fresh_id());
            let inside = m.emit(Op::ULessThan, bools, &[index, end]);
            let control = Operand::SelectionControl(SelectionControl::NONE);
            m.statement(Op::SelectionMerge, vec![Operand::IdRef(next), control]);
            m.statement(Op::BranchConditional, refs(&[inside, here, next]));
            m.label(here);
        }
        let start = m.u32(number * elements);
        place.variable = *window;
        place.indices[1] = m.emit(Op::ISub, word, &[index, start]);
        let mut operands = access.operands.clone();
        operands[0] = Operand::IdRef(place.pointer(m));
        if let Some(ty) = access.result_type {
            let value = m.emit_operands(access.op(), ty, operands);
            m.statement(Op::ReturnValue, refs(&[value]));
        } else {
            m.statement(access.op(), operands);
            m.statement(Op::Return, Vec::new());
        }
        next.into_iter().for_each(|next| m.label(next));
    }
    Ok(())
}

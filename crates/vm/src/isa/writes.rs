//! Which of the buffers in a list a function may write, found by following its refs.
//!
//! This only saves copies. Whoever relies on it lends the other buffers as read-only.

use std::collections::BTreeMap;

use super::table::Field;
use super::{Body, Callee, Instruction, Op, Slot, SlotKind};

/// A bit for each element of the list. The last stands for all those from 63 on, and all of them
/// together for the list itself.
type Elements = u64;

const ALL: Elements = Elements::MAX;
/// Bounds time and memory, in registers copied. The largest real kernels take a hundredth of it.
const BUDGET: usize = 1 << 22;

#[derive(Clone, PartialEq)]
struct State {
    /// What each ref register may hold.
    refs: Vec<Elements>,
    /// The registers that are known to hold one constant.
    constants: BTreeMap<u16, u32>,
}

/// The elements that `body` may write of the list in its ref register `list`. An import is taken to
/// write only the last ref that it is given.
pub(crate) fn written_elements(body: &Body, list: usize) -> Elements {
    let mut entry = State { refs: vec![0; body.frame.refs], constants: BTreeMap::new() };
    entry.refs.iter_mut().skip(list).take(1).for_each(|it| *it = ALL);
    let (mut states, mut pending) = (BTreeMap::from([(0, entry)]), vec![0]);
    let (mut written, mut budget) = (0, BUDGET);
    while let Some(start) = pending.pop() {
        let mut state = states[&start].clone();
        let length = body.instructions[start..].iter().position(|it| it.op.ends_block());
        let block = &body.instructions[start..=start + length.unwrap_or(0)];
        written |= block.iter().fold(0, |all, it| all | state.apply(body, it));
        for edge in block.last().into_iter().flat_map(|last| edges(body, last)) {
            let cost = block.len() + state.refs.len() + state.constants.len();
            let Some(left) = budget.checked_sub(cost) else { return ALL };
            budget = left;
            let (edge, mut next) = (&body.edges[edge], state.clone());
            body.slots(&edge.copies)
                .as_chunks()
                .0
                .iter()
                .for_each(|&[from, to]| next.copy(from, to));
            let known = states.get(&edge.target);
            known.into_iter().for_each(|known| next.join(known));
            if known != Some(&next) {
                states.insert(edge.target, next);
                pending.push(edge.target);
            }
        }
    }
    written
}

/// Each field of an instruction that isn't a call, with its first part.
fn fields(instruction: &Instruction) -> impl Iterator<Item = (Field, usize)> {
    instruction.op.row().fields.iter().scan(0, |at, &field| {
        use Field::*;
        let width = match field {
            I32 | I64 | F32 | F64 | Ref | Move | Type => 1,
            ConstI64 | ConstF64 => 4,
            _ => 2,
        };
        Some((field, std::mem::replace(at, *at + width)))
    })
}

fn is_call(instruction: &Instruction) -> bool {
    instruction.op.row().fields.contains(&Field::Results)
}

fn edges(body: &Body, last: &Instruction) -> Vec<usize> {
    if is_call(last) {
        return body.calls[last.index(0)].resume.into_iter().collect();
    }
    let of_field = |(field, at)| match field {
        Field::Edge => last.index(at)..last.index(at) + 1,
        Field::Edges => body.runs[last.index(at)].clone(),
        _ => 0..0,
    };
    fields(last).flat_map(of_field).collect()
}

impl State {
    fn held(&self, slot: &Slot) -> Option<Elements> {
        (slot.kind == SlotKind::Ref).then(|| self.refs[usize::from(slot.index)])
    }

    fn assign(&mut self, slot: Slot, elements: Elements) {
        match slot.kind {
            SlotKind::Ref => self.refs[usize::from(slot.index)] = elements,
            SlotKind::I64 | SlotKind::F64 => {
                self.constants.remove(&slot.index);
                self.constants.remove(&(slot.index + 1));
            }
            _ => drop(self.constants.remove(&slot.index)),
        }
    }

    fn copy(&mut self, from: Slot, to: Slot) {
        let constant = self.constants.get(&from.index).copied();
        self.assign(to, self.held(&from).unwrap_or(0));
        self.constants
            .extend(constant.filter(|_| to.kind != SlotKind::Ref).map(|it| (to.index, it)));
    }

    fn join(&mut self, other: &Self) {
        self.refs.iter_mut().zip(&other.refs).for_each(|(own, other)| *own |= other);
        self.constants.retain(|register, value| other.constants.get(register) == Some(value));
    }

    /// Follows an instruction, and gives what it may write.
    fn apply(&mut self, body: &Body, i: &Instruction) -> Elements {
        use Op::*;
        if is_call(i) {
            let site = &body.calls[i.index(0)];
            let mut given = body.slots(&site.arguments).iter().filter_map(|it| self.held(it));
            let written = match site.callee {
                Callee::Import(_) => given.next_back().unwrap_or(0),
                Callee::Internal(_) => given.fold(0, |all, it| all | it),
            };
            body.slots(&site.results).iter().for_each(|&slot| self.assign(slot, 0));
            return written;
        }
        let row = i.op.row();
        let operands = fields(i).take(row.fields.len() - usize::from(row.has_result));
        let read = operands.fold(0, |all, (field, at)| match field {
            Field::Ref | Field::Move => all | self.held(&i.reference(at)).unwrap_or(0),
            Field::ManyRefs => {
                body.run(i.index(at)).iter().filter_map(|it| self.held(it)).fold(all, |a, b| a | b)
            }
            _ => all,
        });
        let written = match i.op {
            BufferCopy => self.held(&i.reference(2)).unwrap_or(0),
            DiscardRefs => 0,
            // These store to a buffer, or put it where it can't be followed.
            _ if !row.has_result => read,
            _ => 0,
        };
        let elements = match (i.op, self.constants.get(&i.parts[1])) {
            (ListGetRef, Some(&index)) if read == ALL => 1 << index.min(63),
            (BufferClone, _) => 0,
            _ => read,
        };
        if let Some((field, at)) = fields(i).last().filter(|_| row.has_result) {
            let kind = if matches!(field, Field::I64 | Field::F64) {
                SlotKind::I64
            } else {
                SlotKind::I32
            };
            let number = Slot { kind, moves: false, index: i.parts[at] };
            self.assign(if field == Field::Move { i.reference(at) } else { number }, elements);
            match i.op {
                ConstI32Zero => drop(self.constants.insert(number.index, 0)),
                ConstI32 => drop(self.constants.insert(number.index, i.u32(0))),
                _ => {}
            }
        }
        written
    }
}

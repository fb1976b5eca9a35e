//! The form in which verified functions are run.

use std::ops::Range;

use halvik_base::{Result, ensure};

use super::table::{Field, Op};
use crate::ValueType;

pub(super) const REF_BIT: u16 = 0x8000;
pub(super) const MOVE_BIT: u16 = 0x4000;
pub(super) const REF_INDEX: u16 = 0x3FFF;

/// An operation and its fields, in the order of its row in the table.
///
/// A register or a type takes one part and a 64-bit constant four. Anything else takes two: a
/// number, or an index into one of the [`Body`]'s tables. A call has only its call site's index.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct Instruction {
    pub op: Op,
    pub parts: [u16; 7],
}

impl Instruction {
    #[inline]
    pub fn u32(&self, at: usize) -> u32 {
        u32::from(self.parts[at]) | u32::from(self.parts[at + 1]) << 16
    }

    #[inline]
    pub fn u64(&self, at: usize) -> u64 {
        u64::from(self.u32(at)) | u64::from(self.u32(at + 2)) << 32
    }

    #[inline]
    pub fn index(&self, at: usize) -> usize {
        self.u32(at) as usize
    }

    #[inline]
    pub fn reference(&self, at: usize) -> Slot {
        Slot::reference(self.parts[at])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SlotKind {
    I32,
    I64,
    F32,
    F64,
    Ref,
    /// Not a register: the index is the length of the span that follows.
    Count,
}

/// A register with its type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub kind: SlotKind,
    /// Whether this use of a ref is its last, and so empties the register.
    pub moves: bool,
    pub index: u16,
}

impl Slot {
    #[inline]
    pub fn reference(encoded: u16) -> Self {
        Self { kind: SlotKind::Ref, moves: encoded & MOVE_BIT != 0, index: encoded & REF_INDEX }
    }
}

impl From<ValueType> for SlotKind {
    fn from(value_type: ValueType) -> Self {
        match value_type {
            ValueType::I32 => Self::I32,
            ValueType::I64 => Self::I64,
            ValueType::F32 => Self::F32,
            ValueType::F64 => Self::F64,
            ValueType::Ref => Self::Ref,
        }
    }
}

/// How many registers a frame has in each bank. A 64-bit value takes two words.
#[derive(Clone, Copy, Default)]
pub(crate) struct FrameSize {
    pub words: usize,
    pub refs: usize,
}

impl FrameSize {
    /// Adds the register in which the next argument arrives.
    pub fn place(&mut self, value_type: ValueType) -> Result<Slot> {
        let (used, width) = match value_type {
            ValueType::I32 | ValueType::F32 => (&mut self.words, 1),
            ValueType::I64 | ValueType::F64 => (&mut self.words, 2),
            ValueType::Ref => (&mut self.refs, 1),
        };
        let index = used.next_multiple_of(width);
        *used = index + width;
        ensure!(
            *used <= usize::from(u16::MAX),
            ResourceExhausted,
            "more arguments than a frame has registers"
        );
        Ok(Slot { kind: value_type.into(), moves: false, index: index as u16 })
    }

    /// Grows to include `slot`.
    pub fn include(&mut self, slot: Slot) {
        let index = usize::from(slot.index);
        match slot.kind {
            SlotKind::I32 | SlotKind::F32 => self.words = self.words.max(index + 1),
            SlotKind::I64 | SlotKind::F64 => self.words = self.words.max(index + 2),
            SlotKind::Ref => self.refs = self.refs.max(index + 1),
            SlotKind::Count => {}
        }
    }
}

/// A branch.
pub(crate) struct Edge {
    /// The instruction to go on at.
    pub target: usize,
    /// Pairs of slots, source then destination, to copy in order.
    pub copies: Range<usize>,
}

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    Internal(usize),
    Import(usize),
}

pub(crate) struct CallSite {
    pub callee: Callee,
    pub arguments: Range<usize>,
    pub results: Range<usize>,
    /// The ref arguments that this call is the last use of.
    pub moved: Range<usize>,
    /// The edge that a yieldable call leaves by.
    pub resume: Option<usize>,
}

/// A verified function. Every register and index in it is in range.
#[derive(Default)]
pub(crate) struct Body {
    pub frame: FrameSize,
    pub parameters: Vec<Slot>,
    pub instructions: Vec<Instruction>,
    /// Where each instruction is in the bytecode, which is how source locations are found.
    pub offsets: Vec<u32>,
    /// What the ranges in the tables below refer to.
    pub slots: Vec<Slot>,
    /// Runs of `slots`, or for a branch table, of `edges`.
    pub runs: Vec<Range<usize>>,
    pub edges: Vec<Edge>,
    pub calls: Vec<CallSite>,
    pub texts: Vec<Box<[u8]>>,
}

impl Body {
    /// The call site of an instruction that is a call.
    pub fn call_site(&self, instruction: usize) -> Option<&CallSite> {
        let instruction = self.instructions.get(instruction)?;
        let is_call = instruction.op.row().fields.contains(&Field::Results);
        is_call.then(|| &self.calls[instruction.index(0)])
    }

    #[inline]
    pub fn slots(&self, range: &Range<usize>) -> &[Slot] {
        &self.slots[range.clone()]
    }

    #[inline]
    pub fn run(&self, index: usize) -> &[Slot] {
        self.slots(&self.runs[index])
    }
}

//! The instruction set: one [`table`] of opcodes, and the passes that it drives.

mod code;
mod decode;
mod disassemble;
mod edges;
mod loops;
mod table;
mod verify;
mod writes;

pub(crate) use code::{Body, CallSite, Callee, Edge, FrameSize, Instruction, Slot, SlotKind};
pub(crate) use disassemble::disassemble;
pub(crate) use loops::Loops;
pub(crate) use table::Op;
pub(crate) use verify::verify;
pub(crate) use writes::written_elements;

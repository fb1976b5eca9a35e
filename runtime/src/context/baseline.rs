//! Tells whether calls have changed a context's globals since its initialisers ran.
//!
//! A context whose globals are as they began can be made again from its modules and weights.

use std::collections::HashSet;

use halvik_hal::{Buffer, BufferUsage, ElementType, WeakBuffer};
use halvik_vm::{self as vm, List, Ref, Value};

use crate::hal_module::objects::{BufferObject, ViewObject};

/// The globals as the last initialiser left them.
#[derive(Default)]
pub(crate) struct Baseline {
    marks: Vec<Mark>,
    /// These keep the allocations' numbers from being used again, but not their memory.
    _buffers: Vec<WeakBuffer>,
    /// Whether they had changed already when a later module was linked.
    was_changed: bool,
}

/// Enough of one value to tell it from any that replaces it.
#[derive(PartialEq)]
enum Mark {
    Bytes(Vec<u8>),
    Number(u64),
    Object(Ref),
    Length(usize),
    Checksum(u32),
    Buffer { allocation: usize, offset: u64, length: u64 },
    View(ElementType, Vec<u64>),
}

impl Baseline {
    /// Notes the globals as they are now. `was_changed` is for those of an earlier baseline.
    pub(crate) fn take(context: &vm::Context, was_changed: bool) -> Self {
        let (marks, buffers) = walk(context);
        buffers.iter().for_each(Buffer::forget_writes);
        Self { marks, _buffers: buffers.iter().map(Buffer::downgrade).collect(), was_changed }
    }

    pub(crate) fn has_changed(&self, context: &vm::Context) -> bool {
        let (marks, buffers) = walk(context);
        // A kernel whose code can't be followed counts as writing even its constants.
        let is_variable = |it: &&Buffer| !it.usage().contains(BufferUsage::SHARING_IMMUTABLE);
        self.was_changed
            || marks != self.marks
            || buffers.iter().filter(is_variable).any(Buffer::may_have_been_written)
    }
}

/// A mark for all that the globals reach, and the device buffers among that.
fn walk(context: &vm::Context) -> (Vec<Mark>, Vec<Buffer>) {
    let (mut marks, mut buffers, mut pending) = (Vec::new(), Vec::new(), Vec::new());
    for (numbers, objects) in context.globals() {
        marks.push(Mark::Bytes(numbers.to_vec()));
        pending.extend(objects.iter().cloned().map(Value::Ref));
    }
    // A list can hold itself.
    let mut lists = HashSet::new();
    while let Some(value) = pending.pop() {
        let mark = match value {
            Value::I32(it) => Mark::Number(it as u64),
            Value::I64(it) => Mark::Number(it as u64),
            Value::F32(it) => Mark::Number(it.to_bits().into()),
            Value::F64(it) => Mark::Number(it.to_bits()),
            Value::Ref(object) => {
                if let Some(ViewObject(view)) = object.downcast() {
                    pending.push(BufferObject(view.buffer().clone()).into());
                    Mark::View(view.element_type(), view.shape().to_vec())
                } else if let Some(BufferObject(buffer)) = object.downcast() {
                    buffers.push(buffer.clone());
                    let (offset, length) = (buffer.offset(), buffer.len());
                    Mark::Buffer { allocation: buffer.allocation_id(), offset, length }
                } else if let Some(bytes) = object.downcast::<vm::Buffer>()
                    && bytes.constant().is_none()
                {
                    marks.push(Mark::Length(bytes.len()));
                    Mark::Checksum(crc32fast::hash(&bytes.read()))
                } else {
                    if let Some(list) = object.downcast::<List>()
                        && lists.insert(std::ptr::from_ref(list))
                    {
                        marks.push(Mark::Length(list.len()));
                        pending.extend(list.to_vec());
                    }
                    Mark::Object(object)
                }
            }
        };
        marks.push(mark);
    }
    (marks, buffers)
}

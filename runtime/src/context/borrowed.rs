//! Keeps a call from changing its caller's tensors.
//!
//! The compiler lets a function compute in an argument's memory, as when it updates a slice of it.
//! So a function gets each tensor as a copy-on-write buffer, unless it declares that argument as
//! storage for a result.
//!
//! Most functions declare that in their `iree.abi.declaration`. One from PyTorch has no declaration,
//! and a tensor that it changes in place is known only by what the compiler emits for it: either a
//! check of the buffer alone, apart from that of the tensor, or a closing copy of all of it to memory
//! that nothing uses. The first call finds those, and carries its changes back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use halvik_base::{Result, ensure};
use halvik_hal::{Buffer, BufferView, CopyWhen, Fence, MemoryAccess};
use halvik_vm::Export;

use crate::hal_module::Uses;
use crate::{Side, Tensor, Value};

/// What a function may do to an argument's memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    /// Only read it.
    Value,
    /// Anything that the memory allows: the function takes a buffer, and not a tensor.
    Reference,
    /// Write it.
    Storage,
}

/// How each of a function's arguments is passed.
#[derive(Clone)]
pub(crate) struct Convention {
    is_declared: bool,
    /// As declared, and whether a call has shown it to be storage.
    arguments: Arc<[(Passing, AtomicBool)]>,
}

impl Convention {
    pub(crate) fn of(export: &Export) -> Self {
        // `sync func @f(%input0: tensor<4xf32>, %input1: !hal.buffer {iree.abi.output = 0}) -> (...)`
        let declaration = export.attributes().get("iree.abi.declaration");
        let list = declaration.and_then(|it| it.split(") -> (").next()?.split_once("(%"));
        let declared =
            list.into_iter().flat_map(|(_, list)| list.split(", %")).map(|it| match it {
                _ if it.contains("iree.abi.output") || it.contains("iree.abi.transients") => {
                    Passing::Storage
                }
                _ if it.contains(": !hal.buffer") => Passing::Reference,
                _ => Passing::Value,
            });
        let all = declared.chain(std::iter::repeat(Passing::Value));
        let all = all.take(export.signature().parameters().len()).map(|it| (it, false.into()));
        let is_declared = declaration.is_some() || !Side::Output.types(export).is_empty();
        Self { is_declared, arguments: all.collect() }
    }

    pub(crate) fn passing(&self, argument: usize) -> Passing {
        match self.arguments.get(argument) {
            Some((_, is_storage)) if is_storage.load(Ordering::Relaxed) => Passing::Storage,
            declared => declared.map_or(Passing::Value, |it| it.0),
        }
    }

    /// Finds the arguments that a call has used as storage, and queues copies of its changes to
    /// them, after `done`. Gives the end of those copies.
    pub(crate) fn carry_back<'a>(
        &self,
        borrowed: impl Iterator<Item = &'a Borrowed>,
        uses: &Uses,
        results: &[Value],
        done: &Fence,
    ) -> Result<Fence> {
        let mut carried = Fence::new();
        for it in borrowed.filter(|it| it.alias.has_been_copied()) {
            let is_closing = |(source, target): &(Buffer, Buffer)| {
                source.shares_allocation(&it.alias)
                    && target.len() == it.original.view().byte_length()
                    && !results.iter().any(|result| overlaps(result, target))
            };
            let checks = uses.checks.iter().filter(|(id, _)| *id == it.alias.allocation_id());
            if checks.map(|(_, weight)| weight).sum::<i32>() > 0
                || (!self.is_declared && uses.copies.iter().any(is_closing))
            {
                if let Some((_, is_storage)) = self.arguments.get(it.argument) {
                    is_storage.store(true, Ordering::Relaxed);
                }
                let changed = Tensor::from_view(it.original.device(), it.view()?)?;
                changed.hold_until(done);
                let copied = changed.queue_copy(&it.original);
                carried.extend(
                    &copied.map_err(|e| e.context(format_args!("argument {}", it.argument)))?,
                );
            }
        }
        Ok(carried)
    }
}

fn overlaps(result: &Value, range: &Buffer) -> bool {
    let Value::Tensor(tensor) = result else { return false };
    let (buffer, length) = (tensor.view().buffer(), tensor.view().byte_length());
    buffer.shares_allocation(range)
        && buffer.offset() < range.offset() + range.len()
        && range.offset() < buffer.offset() + length
}

/// A caller's tensor, and the copy-on-write buffer that a function has in its place.
pub(crate) struct Borrowed {
    argument: usize,
    original: Tensor,
    alias: Buffer,
}

impl Borrowed {
    /// `None` if the function is to have the tensor itself.
    pub(crate) fn new(argument: usize, passing: Passing, tensor: &Tensor) -> Result<Option<Self>> {
        let buffer = tensor.view().buffer();
        let is_writable = buffer.access().contains(MemoryAccess::WRITE);
        ensure!(
            is_writable || passing != Passing::Storage,
            PermissionDenied,
            "the function stores a result in it, but it is read-only"
        );
        if is_writable && (passing != Passing::Value || tensor.is_temporary) {
            return Ok(None);
        }
        let alias = buffer.copy_on_write(CopyWhen::MaybeWritten)?;
        Ok(Some(Self { argument, original: tensor.clone(), alias }))
    }

    pub(crate) fn view(&self) -> Result<BufferView> {
        BufferView::new(self.alias.clone(), self.original.shape(), self.original.element_type())
    }

    /// For a `result` in its buffer, the same part of the caller's tensor, unless it was written.
    pub(crate) fn unchanged(&self, result: &BufferView) -> Option<Result<Tensor>> {
        let part = result.buffer();
        (!self.alias.has_been_copied()).then(|| {
            let part = self.original.view().buffer().subspan(part.offset(), part.len())?;
            Ok(self.original.alias(BufferView::new(part, result.shape(), result.element_type())?))
        })
    }
}

//! What a thread needs to run kernels: a large stack, their floating-point mode, and workgroup
//! memory. Each thread makes its own on first use and keeps it.

use std::cell::Cell;

use corosensei::stack::DefaultStack;
use halvik_driver_api::{Result, error};

use crate::buffer::Buffer;
use crate::float_state::KernelMode;

/// Kernels keep whole tiles on the stack, and a caller's own may be tiny. Pages that are never
/// touched cost only address space.
const STACK_SIZE: usize = 16 << 20;

thread_local! {
    static KEPT: Cell<Option<Box<(DefaultStack, Scratch)>>> = const { Cell::new(None) };
}

/// Memory for the workgroup that this thread is running. Holding one shows that the thread is on
/// the kernels' stack and in their floating-point mode.
pub(crate) struct Scratch {
    memory: Option<Buffer>,
}

impl Scratch {
    /// Runs `work` where it may call kernels. It must not call the host, whose callbacks expect
    /// the thread's own stack and mode.
    pub(crate) fn enter<T>(work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // A thread that is ending has no storage left, and gets a stack for this call alone.
        let mut kept = match KEPT.try_with(Cell::take) {
            Ok(Some(kept)) => kept,
            _ => Box::new((new_stack()?, Self { memory: None })),
        };
        let (stack, scratch) = &mut *kept;
        let result = corosensei::on_stack(stack, || {
            let _mode = KernelMode::enter();
            work(scratch)
        });
        let _ = KEPT.try_with(|slot| slot.set(Some(kept)));
        result
    }

    /// At least `size` aligned bytes with any contents, valid until the next call; null for none.
    pub(crate) fn memory(&mut self, size: usize) -> Result<*mut u8> {
        match &self.memory {
            _ if size == 0 => Ok(std::ptr::null_mut()),
            Some(buffer) if buffer.memory().size() >= size => Ok(buffer.at(0)),
            _ => Ok(self.memory.insert(Buffer::allocate(size as u64)?).at(0)),
        }
    }
}

fn new_stack() -> Result<DefaultStack> {
    #[cfg_attr(not(windows), expect(unused_mut))]
    let mut stack = DefaultStack::new(STACK_SIZE).map_err(|cause| {
        error!(ResourceExhausted, "the host has no memory for a kernel's stack: {cause}")
    })?;
    // Windows commits a stack one guard page at a time, and ELF kernels step over those.
    #[cfg(windows)]
    corosensei::on_stack(&mut stack, || {
        let mut frame = std::mem::MaybeUninit::<[u8; STACK_SIZE / 8]>::uninit();
        std::hint::black_box(&mut frame);
    });
    Ok(stack)
}

//! The operations that a queue takes.

use halvik_base::Result;

use super::{CommandBuffer, Device};
use crate::affinity::QueueAffinity;
use crate::commands::{Batch, BufferRef, Recorder, Workgroups};
use crate::device::{Kernel, backlog};
use crate::host::Direction;
use crate::memory::{Buffer, BufferParams};
use crate::scheduler::{Work, enqueue};
use crate::sync::Fence;
use crate::transfer::{File, prepare};

/// Takes work for a device, from any thread.
///
/// Each operation runs after `wait` is reached, and then signals `signal`; either may be empty. If
/// it or one of its waits fails, `signal` fails with that cause. An `Err` means that the operation
/// was refused, and nothing was queued or signalled.
///
/// An operation returns at once, unless the device is about a thousand operations behind, or fewer
/// that hold much memory: it then waits until half of them are done. Those that wait for a signal
/// of the host don't count, so any number can be queued before it.
#[derive(Clone, Debug)]
pub struct Queue {
    pub(super) device: Device,
    pub(super) affinity: QueueAffinity,
}

impl Queue {
    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The logical queues that it runs work on.
    pub fn affinity(&self) -> QueueAffinity {
        self.affinity
    }

    /// Only waits and signals.
    pub fn barrier(&self, wait: &Fence, signal: &Fence) -> Result<()> {
        self.enqueue("barrier", wait, signal, Work::Barrier)
    }

    /// Allocates in queue order. The buffer comes back at once and can be recorded into commands;
    /// it has memory from `signal` on, until its [`dealloca`](Self::dealloca) or its last drop.
    pub fn alloca(
        &self,
        wait: &Fence,
        signal: &Fence,
        params: BufferParams,
        size: u64,
    ) -> Result<Buffer> {
        let buffer = self.device.allocator().reserve(params, size)?;
        let (allocation, host_local) = (buffer.allocation.clone(), params.is_host_local());
        self.enqueue("alloca", wait, signal, Work::Alloca { allocation, host_local })?;
        Ok(buffer)
    }

    /// Releases the memory of a buffer that [`alloca`](Self::alloca) made, on whichever device, for
    /// reuse. Work that uses it afterwards fails. For any other buffer this is a barrier.
    pub fn dealloca(&self, wait: &Fence, signal: &Fence, buffer: &Buffer) -> Result<()> {
        self.enqueue("dealloca", wait, signal, Work::Dealloca(buffer.allocation.clone()))
    }

    /// Repeats a pattern of 1, 2, 4 or 8 bytes over a range that is aligned to it.
    pub fn fill<'a>(
        &self,
        wait: &Fence,
        signal: &Fence,
        target: impl Into<BufferRef<'a>>,
        pattern: &[u8],
    ) -> Result<()> {
        self.command("fill", wait, signal, |recorder| recorder.fill(target.into(), pattern))
    }

    /// Writes `source`, which is copied now, to a range that is as long or open-ended.
    pub fn update<'a>(
        &self,
        wait: &Fence,
        signal: &Fence,
        source: &[u8],
        target: impl Into<BufferRef<'a>>,
    ) -> Result<()> {
        self.command("update", wait, signal, |recorder| recorder.update(source, target.into()))
    }

    /// Copies a range to one that is as long or open-ended, and doesn't overlap it.
    pub fn copy<'a>(
        &self,
        wait: &Fence,
        signal: &Fence,
        source: impl Into<BufferRef<'a>>,
        target: impl Into<BufferRef<'a>>,
    ) -> Result<()> {
        self.command("copy", wait, signal, |recorder| recorder.copy(source.into(), target.into()))
    }

    /// Fills all of `target` from the file, starting at `file_offset`.
    pub fn read(
        &self,
        wait: &Fence,
        signal: &Fence,
        file: &File,
        file_offset: u64,
        target: &Buffer,
    ) -> Result<()> {
        let work = file.transfer(self.device.core(), Direction::Upload, file_offset, target);
        self.enqueue("read", wait, signal, work.map_err(|error| error.context("file read"))?)
    }

    /// Writes all of `source` to the file, starting at `file_offset`.
    pub fn write(
        &self,
        wait: &Fence,
        signal: &Fence,
        source: &Buffer,
        file: &File,
        file_offset: u64,
    ) -> Result<()> {
        let work = file.transfer(self.device.core(), Direction::Download, file_offset, source);
        self.enqueue("write", wait, signal, work.map_err(|error| error.context("file write"))?)
    }

    /// Runs a kernel, with the constants and bindings that its [`info`](Kernel::info) asks for.
    pub fn dispatch<'a>(
        &self,
        wait: &Fence,
        signal: &Fence,
        kernel: &Kernel,
        workgroups: impl Into<Workgroups<'a>>,
        constants: &[u32],
        bindings: &[BufferRef<'_>],
    ) -> Result<()> {
        self.command("dispatch", wait, signal, |recorder| {
            recorder.dispatch(kernel, workgroups.into(), constants, bindings)
        })
    }

    /// Runs `call` on a thread of the host, where it may block and use any device. Its error or
    /// panic fails `signal`. If a wait fails, it is dropped without being called.
    ///
    /// A device runs 64 calls at once, or up to 1024 while they wait for fences. A call that holds
    /// its own [`Device`] keeps it open, so if its wait is never met it is never cancelled.
    pub fn host_call(
        &self,
        wait: &Fence,
        signal: &Fence,
        call: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.enqueue("host call", wait, signal, Work::Host(Box::new(call)))
    }

    /// Runs an ended command buffer, with `binding_table` in its slots.
    pub fn execute(
        &self,
        wait: &Fence,
        signal: &Fence,
        commands: &CommandBuffer,
        binding_table: &[Option<Buffer>],
    ) -> Result<()> {
        commands.execute(self.device.core(), binding_table, |batch| {
            self.enqueue("execute", wait, signal, Work::Commands(batch))
        })
    }

    /// Starts work that the driver is holding back to batch it. It would start soon anyway.
    pub fn flush(&self) -> Result<()> {
        self.device.core().raw.flush();
        self.device.check_alive()
    }

    fn command(
        &self,
        name: &'static str,
        wait: &Fence,
        signal: &Fence,
        record: impl FnOnce(&mut Recorder) -> Result<()>,
    ) -> Result<()> {
        self.enqueue(name, wait, signal, Work::Commands(Batch::of(self.device.core(), record)?))
    }

    fn enqueue(&self, name: &'static str, wait: &Fence, signal: &Fence, work: Work) -> Result<()> {
        let core = self.device.core();
        enqueue(core, name, self.affinity, wait, signal, work, |it| prepare(core, name, it))?;
        if core.queue.is_full() {
            backlog::wait_for_room(&core.queue, &core.executor);
        }
        Ok(())
    }
}

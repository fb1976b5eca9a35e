//! Buffers that share another's memory until something writes to them.
//!
//! The copy is made when the first write is about to run, and so after all that the write waits
//! for. Work that only reads finds the same bytes in either memory, so it needs no order with that.

use std::sync::atomic::{AtomicBool, Ordering};

use halvik_base::Result;
use halvik_base::fork::Mutex;
use halvik_driver_api::{BindingAccess, Features};

use super::buffer::{Allocation, Storage, Transient};
use super::{Block, Buffer, BufferParams, BufferUsage, MemoryAccess};
use crate::commands::{Batch, Recorder, Role};
use crate::queue::{Work, run_to_end};

/// What makes a [copy-on-write](Buffer::copy_on_write) buffer take memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum CopyWhen {
    /// A write, or a kernel that is known to write it.
    Written,
    /// Those, or a kernel whose driver can't tell.
    MaybeWritten,
}

pub(super) struct CopyOnWrite {
    pub(super) memory: Mutex<Transient>,
    /// The source's [`start`](Buffer::start) and [`driver_offset`](Buffer::driver_offset).
    pub(super) start: u64,
    pub(super) driver_offset: u64,
    pub(super) ends_inside_a_word: bool,
    when: CopyWhen,
    /// Whether a write has been made or queued.
    is_written: AtomicBool,
}

impl Buffer {
    /// A writable buffer with these bytes, whose writes never reach this one. Until its first write
    /// it shares this one's memory, and so sees what is written here.
    #[doc(hidden)]
    pub fn copy_on_write(&self, when: CopyWhen) -> Result<Self> {
        self.check_access(MemoryAccess::READ, "copying it")?;
        let source = &self.allocation;
        let storage = Storage::CopyOnWrite(CopyOnWrite {
            memory: Mutex::new(Transient::Shared(self.clone())),
            start: self.start(),
            driver_offset: self.driver_offset(),
            ends_inside_a_word: source.ends_inside_a_word()
                && self.offset + self.length.next_multiple_of(4) > source.size,
            when,
            is_written: AtomicBool::new(false),
        });
        let params = BufferParams::new(self.memory_type(), self.usage() | BufferUsage::DEFAULT);
        let params = params.granted(source.core.has(Features::HOST_MEMORY));
        Ok(Self::whole(Allocation::new(source.core.clone(), params, self.length, storage)))
    }

    /// Whether it is part of a buffer that [`copy_on_write`](Self::copy_on_write) made.
    #[doc(hidden)]
    pub fn is_copy_on_write(&self) -> bool {
        self.allocation.copy_on_write().is_some()
    }

    /// Whether it is such a buffer, and a write to it has been made or queued.
    #[doc(hidden)]
    pub fn has_been_copied(&self) -> bool {
        self.allocation.copy_on_write().is_some_and(|it| it.is_written.load(Ordering::Relaxed))
    }
}

impl Allocation {
    fn copy_on_write(&self) -> Option<&CopyOnWrite> {
        match &self.storage {
            Storage::CopyOnWrite(it) => Some(it),
            _ => None,
        }
    }

    /// Notes that it is to play `role`. True if it must [`unshare`](Self::unshare) before that.
    pub(crate) fn expect_use(&self, role: Role) -> bool {
        let Some(it) = self.copy_on_write().filter(|_| role.may_write()) else { return false };
        if it.when == CopyWhen::Written
            && matches!(role, Role::Binding(binding) if binding.access == BindingAccess::Unknown)
        {
            return false;
        }
        it.is_written.store(true, Ordering::Relaxed);
        matches!(*it.memory.lock(), Transient::Shared(_))
    }

    /// Gives it memory of its own, if it shares another's. This waits for the copy.
    pub(crate) fn unshare(&self) -> Result<()> {
        if !self.expect_use(Role::Target) {
            return Ok(());
        }
        let core = &self.core;
        let (source, own) =
            (self.block()?, Block::allocate(core, self.size, self.params.is_host_local())?);
        let [from, to] = [source, own.clone()].map(|block| {
            let (params, storage) = (BufferParams::default(), Storage::Fixed(block));
            Buffer::whole(Self::new(core.clone(), params, self.size, storage))
        });
        let mut recorder = Recorder::new(core.clone(), 0);
        recorder.copy((&from).into(), (&to).into())?;
        let copy = Work::Commands(Batch::new(core, recorder.finish()?, &[])?);
        // The lock isn't held meanwhile, as a driver's thread may need it to start a reader.
        run_to_end(core, "copy on write", copy)?;
        if let Some(it) = self.copy_on_write() {
            let mut memory = it.memory.lock();
            // Of threads that race, the first keeps its copy, which it may have written since.
            if let Transient::Shared(_) = *memory {
                let source = std::mem::replace(&mut *memory, Transient::Bound(own));
                drop((memory, source));
            }
        }
        Ok(())
    }
}

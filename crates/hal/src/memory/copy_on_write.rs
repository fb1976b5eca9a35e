//! Buffers that share another's memory until something writes to them.
//!
//! The copy is made when the first write is about to run, and so after all that the write waits
//! for. Work that only reads finds the same bytes in either memory, so it needs no order with that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use halvik_base::Result;
use halvik_base::fork::Mutex;
use halvik_driver_api::Features;

use super::{
    Allocation, Block, Buffer, BufferParams, BufferUsage, MemoryAccess, Storage, Transient,
};

/// What makes a [copy-on-write](Buffer::copy_on_write) buffer take memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum CopyWhen {
    /// A write, or a kernel that is known to write it.
    Written,
    /// Those, or a kernel whose driver can't tell.
    MaybeWritten,
}

pub(crate) struct CopyOnWrite {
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
        Ok(Self::new(&source.core, params, self.length, storage))
    }

    /// Whether it is part of a buffer that [`copy_on_write`](Self::copy_on_write) made.
    #[doc(hidden)]
    pub fn is_copy_on_write(&self) -> bool {
        matches!(self.allocation.storage, Storage::CopyOnWrite(_))
    }

    /// The same range of the buffer whose memory it shares, if it still does.
    #[doc(hidden)]
    pub fn shared_source(&self) -> Option<Self> {
        let Storage::CopyOnWrite(it) = &self.allocation.storage else { return None };
        let Transient::Shared(source) = &*it.memory.lock() else { return None };
        source.subspan(self.offset, self.length).ok()
    }

    /// Whether it is such a buffer, and a write to it has been made or queued.
    #[doc(hidden)]
    pub fn has_been_copied(&self) -> bool {
        let Storage::CopyOnWrite(it) = &self.allocation.storage else { return false };
        it.is_written.load(Ordering::Relaxed)
    }
}

impl Allocation {
    /// Notes a coming write, which is only possible unless it `is_known`. True if the allocation
    /// shares memory, and must have [its own](Self::set_copy) first.
    pub(crate) fn expect_write(&self, is_known: bool) -> bool {
        self.was_written.store(true, Ordering::Relaxed);
        let Storage::CopyOnWrite(it) = &self.storage else { return false };
        if it.when == CopyWhen::Written && !is_known {
            return false;
        }
        it.is_written.store(true, Ordering::Relaxed);
        matches!(*it.memory.lock(), Transient::Shared(_))
    }

    /// Replaces the memory that it shares with `own`, a copy of that.
    pub(crate) fn set_copy(&self, own: Arc<Block>) {
        let Storage::CopyOnWrite(it) = &self.storage else { return };
        let mut memory = it.memory.lock();
        // Of threads that race, the first keeps its copy, which it may have written since.
        if let Transient::Shared(_) = *memory {
            let source = std::mem::replace(&mut *memory, Transient::Bound(own));
            drop((memory, source));
        }
    }
}

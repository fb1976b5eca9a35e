//! Buffers: parts of an allocation.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use halvik_base::{Result, ensure};
use halvik_driver_api::MemoryKind;

use super::{Allocation, Block, BufferParams, BufferUsage, MemoryAccess, MemoryType, Storage};
use crate::device::Core;
use crate::host::subrange;

/// Bytes on a device. Clones and subspans refer to the same memory, which is freed when they and
/// all work that uses them are gone.
#[derive(Clone)]
pub struct Buffer {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

impl Buffer {
    /// All of a new allocation.
    pub(crate) fn new(core: &Arc<Core>, params: BufferParams, size: u64, storage: Storage) -> Self {
        let (core, owners, was_queued) = (core.clone(), AtomicU32::new(1), AtomicBool::new(false));
        let was_written = AtomicBool::new(false);
        let allocation =
            Arc::new(Allocation { core, params, size, storage, owners, was_queued, was_written });
        Self { allocation, offset: 0, length: size }
    }

    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.length
    }

    /// Whether its length is 0.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Where it begins in its allocation.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The size of the allocation that it is part of.
    pub fn allocation_size(&self) -> u64 {
        self.allocation.size
    }

    /// Where it lives.
    pub fn memory_type(&self) -> MemoryType {
        self.allocation.params.memory_type
    }

    /// Where the memory that [`export_pointer`](Self::export_pointer) gives lies.
    pub fn memory_kind(&self) -> MemoryKind {
        let allocation = &self.allocation;
        match &allocation.storage {
            Storage::Fixed(block) => block.kind(),
            _ if allocation.params.is_pinned_on(&allocation.core) => MemoryKind::Pinned,
            _ => MemoryKind::Device,
        }
    }

    /// What it may be used for.
    pub fn usage(&self) -> BufferUsage {
        self.allocation.params.usage
    }

    /// What may be done with its contents.
    pub fn access(&self) -> MemoryAccess {
        self.allocation.params.access
    }

    /// The greatest power of two that its start is known to be aligned to, for comparing with a
    /// kernel's [`BindingInfo::alignment`](crate::BindingInfo::alignment).
    pub fn alignment(&self) -> u64 {
        1 << self.start().trailing_zeros().min(63)
    }

    /// Whether both are parts of the same allocation.
    pub fn shares_allocation(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation)
    }

    /// A number that no other allocation has while this one lives.
    #[doc(hidden)]
    pub fn allocation_id(&self) -> usize {
        Arc::as_ptr(&self.allocation).addr()
    }

    /// Part of the same memory. A `length` of [`WHOLE_BUFFER`](crate::WHOLE_BUFFER) is the rest.
    pub fn subspan(&self, offset: u64, length: u64) -> Result<Self> {
        let length = subrange(offset, length, self.length, "a buffer")?;
        Ok(Self { allocation: self.allocation.clone(), offset: self.offset + offset, length })
    }

    /// Adds an owner of the allocation. Programs count owners, of which there is one at first, to
    /// decide who deallocates; the count has no effect of its own.
    #[doc(hidden)]
    pub fn preserve(&self) {
        self.allocation.owners.fetch_add(1, Ordering::AcqRel);
    }

    /// Removes an owner of the allocation, and says whether it was the last.
    #[doc(hidden)]
    pub fn discard(&self) -> bool {
        let owners = &self.allocation.owners;
        owners.fetch_update(Ordering::AcqRel, Ordering::Acquire, |it| it.checked_sub(1)) == Ok(1)
    }

    /// Whether the allocation has exactly one owner.
    #[doc(hidden)]
    pub fn is_terminal(&self) -> bool {
        self.allocation.owners.load(Ordering::Acquire) == 1
    }

    /// Whether anything that could write to its allocation has been queued, run or handed out since
    /// [`forget_writes`](Self::forget_writes).
    #[doc(hidden)]
    pub fn may_have_been_written(&self) -> bool {
        self.allocation.was_written.load(Ordering::Relaxed)
    }

    /// Makes [`may_have_been_written`](Self::may_have_been_written) false until the next write.
    #[doc(hidden)]
    pub fn forget_writes(&self) {
        self.allocation.was_written.store(false, Ordering::Relaxed);
    }

    pub(crate) fn block(&self) -> Result<Arc<Block>> {
        self.allocation.block()
    }

    /// A reference that doesn't keep it alive.
    #[doc(hidden)]
    pub fn downgrade(&self) -> WeakBuffer {
        WeakBuffer(Arc::downgrade(&self.allocation), self.offset, self.length)
    }

    /// The number that a binding's alignment must divide. Memory that is bound later will be a
    /// whole driver buffer, which suits any binding.
    pub(crate) fn start(&self) -> u64 {
        match &self.allocation.storage {
            Storage::Fixed(block) => block.base() + self.offset,
            Storage::CopyOnWrite(it) => it.start + self.offset,
            Storage::Transient(_) => self.offset,
        }
    }

    /// Where it begins in the driver's buffer.
    pub(crate) fn driver_offset(&self) -> u64 {
        match &self.allocation.storage {
            Storage::Fixed(block) => block.location().1 + self.offset,
            Storage::CopyOnWrite(it) => it.driver_offset + self.offset,
            Storage::Transient(_) => self.offset,
        }
    }

    pub(crate) fn check_access(&self, needed: MemoryAccess, purpose: &str) -> Result<()> {
        ensure!(
            self.access().contains(needed),
            PermissionDenied,
            "the buffer allows access {}, but {purpose} needs {needed}",
            self.access()
        );
        Ok(())
    }

    /// Refuses a buffer that has none of the usages in `any_of`.
    pub(crate) fn check_usage(&self, any_of: BufferUsage, purpose: &str) -> Result<()> {
        ensure!(
            self.usage().intersects(any_of),
            PermissionDenied,
            "the buffer allows usage {}, but {purpose} needs {any_of}",
            self.usage()
        );
        Ok(())
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (length, offset, size) = (self.length, self.offset, self.allocation.size);
        write!(f, "Buffer({length} bytes at {offset} of {size}, on {})", self.allocation.core.uri)
    }
}

/// A buffer that may have been freed.
#[derive(Debug)]
#[doc(hidden)]
pub struct WeakBuffer(Weak<Allocation>, u64, u64);

impl WeakBuffer {
    /// The buffer, if it is alive.
    pub fn upgrade(&self) -> Option<Buffer> {
        Some(Buffer { allocation: self.0.upgrade()?, offset: self.1, length: self.2 })
    }

    /// Whether anything holds the buffer.
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

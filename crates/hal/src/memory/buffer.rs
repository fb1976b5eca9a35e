//! Buffers: parts of an allocation, whose memory may be bound later than it is made.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use halvik_base::fork::Mutex;
use halvik_base::{Result, bail, ensure};

use super::copy_on_write::CopyOnWrite;
use super::{Block, BufferParams, BufferUsage, HostBytes, MemoryAccess, MemoryType};
use crate::device::Core;

/// As a length: from the offset to the end.
pub const WHOLE_BUFFER: u64 = u64::MAX;

/// Checks that a range lies inside `what`, which has `size` bytes, and returns its length.
pub(crate) fn subrange(offset: u64, length: u64, size: u64, what: &str) -> Result<u64> {
    let Some(rest) = size.checked_sub(offset) else {
        bail!(OutOfRange, "offset {offset} is past the end of {what} of {size} bytes")
    };
    ensure!(
        length <= rest || length == WHOLE_BUFFER,
        OutOfRange,
        "{length} bytes at offset {offset} run past the end of {what} of {size} bytes"
    );
    Ok(length.min(rest))
}

pub(super) enum Storage {
    Fixed(Arc<Block>),
    /// Bound and released by queue operations.
    Transient(Mutex<Transient>),
    CopyOnWrite(CopyOnWrite),
}

impl Storage {
    pub(super) fn unbound() -> Self {
        Self::Transient(Mutex::new(Transient::Unbound))
    }
}

#[derive(Default)]
pub(super) enum Transient {
    Unbound,
    Bound(Arc<Block>),
    /// Another buffer's memory, until the first write.
    Shared(Buffer),
    Released,
    /// Another thread was changing it when the process forked.
    #[default]
    Torn,
}

/// What a buffer and its subspans share.
pub(crate) struct Allocation {
    pub(crate) core: Arc<Core>,
    pub(crate) params: BufferParams,
    pub(crate) size: u64,
    pub(super) storage: Storage,
    owners: AtomicU32,
    was_queued: AtomicBool,
}

impl Allocation {
    pub(super) fn new(core: Arc<Core>, params: BufferParams, size: u64, storage: Storage) -> Self {
        Self {
            core,
            params,
            size,
            storage,
            owners: AtomicU32::new(1),
            was_queued: AtomicBool::new(false),
        }
    }

    /// Its size the first time, and then 0: more work on the same buffer holds no more memory.
    pub(crate) fn newly_queued_bytes(&self) -> u64 {
        if self.was_queued.load(Ordering::Relaxed) {
            return 0;
        }
        self.was_queued.store(true, Ordering::Relaxed);
        self.size
    }

    /// See [`Block::ends_inside_a_word`].
    pub(crate) fn ends_inside_a_word(&self) -> bool {
        match &self.storage {
            Storage::Fixed(block) => block.ends_inside_a_word(),
            Storage::Transient(_) => false,
            Storage::CopyOnWrite(it) => it.ends_inside_a_word,
        }
    }

    /// Its memory, if it has any now.
    pub(crate) fn block(&self) -> Result<Arc<Block>> {
        let transient = match &self.storage {
            Storage::Fixed(block) => return Ok(block.clone()),
            Storage::Transient(transient) => transient.lock(),
            Storage::CopyOnWrite(it) => it.memory.lock(),
        };
        match &*transient {
            Transient::Bound(block) => Ok(block.clone()),
            Transient::Shared(source) => Ok(source.block()?.part(source.offset, source.length)),
            Transient::Unbound => bail!(
                FailedPrecondition,
                "a buffer has no memory yet; wait for the fence that its alloca signals"
            ),
            Transient::Released => {
                bail!(FailedPrecondition, "a buffer was used after its dealloca released it")
            }
            Transient::Torn => {
                bail!(FailedPrecondition, "a buffer was in use when the process forked")
            }
        }
    }

    /// Gives a transient allocation its memory.
    pub(crate) fn bind(&self, host_local: bool) -> Result<()> {
        if let Storage::Transient(transient) = &self.storage {
            let block = Block::allocate(&self.core, self.size, host_local)?;
            let mut transient = transient.lock();
            if let Transient::Unbound = *transient {
                *transient = Transient::Bound(block);
            }
        }
        Ok(())
    }

    /// Lets go of a transient allocation's memory. Any other keeps it until it is dropped.
    pub(crate) fn release(&self) {
        if let Storage::Transient(transient) = &self.storage {
            let previous = std::mem::replace(&mut *transient.lock(), Transient::Released);
            drop(previous);
        }
    }
}

/// Bytes on a device. Clones and subspans refer to the same memory, which is freed when they and
/// all work that uses them are gone.
#[derive(Clone)]
pub struct Buffer {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

impl Buffer {
    pub(super) fn whole(allocation: Allocation) -> Self {
        Self { offset: 0, length: allocation.size, allocation: Arc::new(allocation) }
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

    /// Part of the same memory. A `length` of [`WHOLE_BUFFER`] is the rest.
    pub fn subspan(&self, offset: u64, length: u64) -> Result<Self> {
        let length = subrange(offset, length, self.length, "a buffer")?;
        Ok(Self { allocation: self.allocation.clone(), offset: self.offset + offset, length })
    }

    /// Copies the bytes at `offset` to `target`, on any device, and returns when that is done. It
    /// doesn't wait for queued work: wait for that work's fence first.
    pub fn read(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        self.check_access(MemoryAccess::READ, "reading it")?;
        subrange(offset, target.len() as u64, self.length, "a buffer")?;
        self.block()?.read(self.offset + offset, target)
    }

    /// Its whole contents, as [`read`](Self::read) gives them.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let bytes = self.length.try_into().ok().and_then(|it| bytemuck::try_zeroed_vec(it).ok());
        let Some(mut bytes) = bytes else {
            bail!(ResourceExhausted, "can't allocate {} bytes of host memory", self.length)
        };
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Copies `source` to `offset`, on any device, and returns when that is done. It doesn't wait
    /// for queued work: wait for that work's fence first.
    pub fn write(&self, offset: u64, source: &[u8]) -> Result<()> {
        self.check_access(MemoryAccess::WRITE, "writing it")?;
        subrange(offset, source.len() as u64, self.length, "a buffer")?;
        self.writable_block()?.write(self.offset + offset, source)
    }

    /// Its own memory, or `None` if the host can't reach that. This never copies.
    pub fn export(&self) -> Result<Option<HostBytes>> {
        let Some(bytes) = self.writable_block()?.host_bytes() else { return Ok(None) };
        let bytes = bytes.slice(self.offset, self.length)?;
        let writable = self.access().contains(MemoryAccess::WRITE);
        Ok(Some(if writable { bytes } else { bytes.into_read_only() }))
    }

    /// The graphics API's own buffer that holds it, and its offset there: the reverse of
    /// [`import_object`](crate::Allocator::import_object). That memory is never reused.
    pub fn export_object(&self) -> Result<(Box<dyn Any + Send>, u64)> {
        let object = self.writable_block()?.export_object();
        let object =
            object.map_err(|error| error.context(format_args!("can't export {self:?}")))?;
        Ok((object, self.block()?.location().1 + self.offset))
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

    pub(crate) fn block(&self) -> Result<Arc<Block>> {
        self.allocation.block()
    }

    /// Its memory, which no copy-on-write buffer's source shares.
    pub(crate) fn writable_block(&self) -> Result<Arc<Block>> {
        self.allocation.unshare().and_then(|()| self.block())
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

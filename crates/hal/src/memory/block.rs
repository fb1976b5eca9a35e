//! A driver's buffer while something uses it.

use std::any::Any;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use halvik_base::Result;
use halvik_base::fork::PerProcess;
use halvik_driver_api::{Features, HostMemory, MemoryKind};

use super::Watch;
use crate::device::{Core, Lease};
use crate::host::HostBytes;
use crate::table::RawBuffer;
use crate::worklist;

/// Memory on a device. Buffers, mappings and running work each hold it, and the last of them gives
/// it back. So even work that a semaphore wrongly leaves unordered never sees freed memory.
pub(crate) struct Block {
    pub(crate) core: Arc<Core>,
    raw: RawBuffer,
    size: u64,
    origin: Origin,
    /// Whether the program may hold its memory as an object or a pointer, so that it can't be reused.
    exported: AtomicBool,
    uses: AtomicU64,
    watch: PerProcess<Weak<Watch>>,
}

enum Origin {
    Pool(Lease),
    Import(HostBytes),
    Object,
    /// Another library's memory on the device, and its owner.
    Foreign(MemoryKind, Option<Box<dyn Send + Sync>>),
    /// Some of another block's bytes, which are only read through this one.
    Part(Arc<Block>),
}

impl Block {
    /// `size` is within the device's limit.
    pub(crate) fn allocate(core: &Arc<Core>, size: u64, host_local: bool) -> Result<Arc<Self>> {
        core.queue.check_alive()?;
        let lease = Lease::new(size, host_local, core.info.max_buffer_size);
        let raw = core.pool.take(lease).map_err(|error| {
            error.context(format_args!("can't allocate {size} bytes on {}", core.uri))
        })?;
        Ok(Self::new(core, raw, size, Origin::Pool(lease)))
    }

    /// `bytes` isn't empty.
    pub(crate) fn import(core: &Arc<Core>, bytes: HostBytes) -> Result<Arc<Self>> {
        core.queue.check_alive()?;
        // SAFETY: the block holds `bytes` until after it has freed the buffer.
        let raw = unsafe { core.raw.import(bytes.memory) }?;
        let block = Self::new(core, raw, bytes.len() as u64, Origin::Import(bytes));
        if block.ends_inside_a_word() {
            core.stand_ins.store(true, Ordering::Release);
        }
        Ok(block)
    }

    /// A block over an object's memory, and its size.
    pub(crate) fn import_object(core: &Arc<Core>, object: &dyn Any) -> Result<(Arc<Self>, u64)> {
        core.queue.check_alive()?;
        let (raw, size) = core.raw.import_object(object)?;
        Ok((Self::new(core, raw, size, Origin::Object), size))
    }

    /// # Safety
    /// `size` isn't 0, and the memory stays valid until `owner` is dropped.
    pub(crate) unsafe fn import_pointer(
        core: &Arc<Core>,
        address: u64,
        size: u64,
        owner: Box<dyn Send + Sync>,
    ) -> Result<Arc<Self>> {
        core.queue.check_alive()?;
        // SAFETY: the block holds `owner` until after it has freed the buffer.
        let (raw, kind) = unsafe { core.raw.device_memory()?.import(address, size) }?;
        Ok(Self::new(core, raw, size, Origin::Foreign(kind, Some(owner))))
    }

    /// A block that begins at `offset`, and has at least `size` bytes. They lie inside this one.
    pub(super) fn part(self: Arc<Self>, offset: u64, size: u64) -> Arc<Self> {
        if offset == 0 {
            return self;
        }
        // SAFETY: the offset is inside the bytes at the address, or at their end.
        let address = self.raw.address.map(|it| unsafe { it.add(offset as usize) });
        let raw = RawBuffer { handle: self.raw.handle, offset: self.raw.offset + offset, address };
        Self::new(&self.core.clone(), raw, size, Origin::Part(self))
    }

    pub(crate) fn export_object(&self) -> Result<Box<dyn Any + Send>> {
        // SAFETY: the buffer is this device's.
        let object = unsafe { self.core.raw.export_object(&self.raw) }?;
        self.exported.store(true, Ordering::SeqCst);
        Ok(object)
    }

    pub(crate) fn export_pointer(&self) -> Result<u64> {
        // SAFETY: the buffer is this device's.
        let address = unsafe { self.core.raw.device_memory()?.export(&self.raw) }?;
        self.exported.store(true, Ordering::SeqCst);
        Ok(address)
    }

    pub(crate) fn kind(&self) -> MemoryKind {
        match &self.origin {
            Origin::Pool(it) if it.is_host_local() && self.core.info.has_pinned_memory => {
                MemoryKind::Pinned
            }
            Origin::Foreign(kind, _) => *kind,
            _ => MemoryKind::Device,
        }
    }

    fn new(core: &Arc<Core>, raw: RawBuffer, size: u64, origin: Origin) -> Arc<Self> {
        let (exported, uses, watch) = Default::default();
        Arc::new(Self { core: core.clone(), raw, size, origin, exported, uses, watch })
    }

    /// Whether only this device's submissions can write it.
    pub(crate) fn is_private(&self) -> bool {
        matches!(self.origin, Origin::Pool(_))
            && self.raw.address.is_none()
            && !self.exported.load(Ordering::SeqCst)
    }

    /// On a [staged](Core::is_staged) device, how many submissions other than downloads have used
    /// it. Even one that claims only to read counts, so no kernel's word is relied on.
    pub(crate) fn uses(&self) -> u64 {
        self.uses.load(Ordering::SeqCst)
    }

    pub(crate) fn count_use(&self) {
        match &self.origin {
            Origin::Part(whole) => whole.count_use(),
            _ => _ = self.uses.fetch_add(1, Ordering::SeqCst),
        }
    }

    /// Its watch, unless it may have been written since that began.
    pub(crate) fn watch(&self) -> Option<Arc<Watch>> {
        let watch = self.watch.lock().upgrade();
        watch.filter(|watch| watch.uses == self.uses() && self.is_private())
    }

    pub(crate) fn set_watch(&self, watch: &Arc<Watch>) {
        *self.watch.lock() = Arc::downgrade(watch);
    }

    /// Whether it is imported memory that ends inside a word, the rest of which is not ours.
    pub(crate) fn ends_inside_a_word(&self) -> bool {
        let end = |bytes: &HostBytes| bytes.address().addr() + bytes.len();
        match &self.origin {
            Origin::Import(bytes) => !end(bytes).is_multiple_of(4),
            Origin::Part(whole) => whole.ends_inside_a_word(),
            Origin::Pool(_) | Origin::Object | Origin::Foreign(..) => false,
        }
    }

    /// The driver's buffer, and where this block begins in it.
    pub(crate) fn location(&self) -> (*mut c_void, u64) {
        (self.raw.handle, self.raw.offset)
    }

    /// What a binding's alignment is measured from.
    pub(crate) fn base(&self) -> u64 {
        match self.raw.address {
            Some(address) if self.core.has(Features::HOST_MEMORY) => address.addr().get() as u64,
            _ => self.raw.offset,
        }
    }

    /// The block's own bytes, if the host can reach them.
    pub(crate) fn host_bytes(self: &Arc<Self>) -> Option<HostBytes> {
        let writable = match &self.origin {
            Origin::Pool(_) | Origin::Object => true,
            Origin::Import(bytes) => bytes.is_writable(),
            Origin::Part(_) | Origin::Foreign(..) => false,
        };
        // SAFETY: the address covers at least `size` bytes for as long as the block lives.
        unsafe {
            let memory = HostMemory::new(self.raw.address?, self.size as usize, writable);
            Some(HostBytes::from_memory(memory, self.clone()))
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let raw = RawBuffer { ..self.raw };
        match self.origin {
            Origin::Pool(lease) if *self.exported.get_mut() => self.core.pool.discard(lease, raw),
            Origin::Pool(lease) => self.core.pool.give_back(lease, raw),
            // SAFETY: it is this device's, and work that uses it holds the block.
            Origin::Import(_) | Origin::Object => unsafe { self.core.raw.free_buffer(&raw) },
            Origin::Foreign(_, ref mut owner) => {
                // SAFETY: as above.
                unsafe { self.core.raw.free_buffer(&raw) };
                // Unwinding through a queue operation would leave those who wait for it hanging.
                worklist::catch_panic(|| drop(owner.take()));
            }
            Origin::Part(_) => {}
        }
    }
}

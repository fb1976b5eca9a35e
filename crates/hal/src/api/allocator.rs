//! Makes buffers, and says beforehand what it could make.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use halvik_base::{Result, fork::Mutex};
use halvik_driver_api::Features;

use crate::device::{Core, Statistics};
use crate::host::HostBytes;
use crate::memory::{
    ANY_MAPPING, Block, Buffer, BufferCompatibility, BufferParams, BufferUsage, MemoryAccess,
    Storage, Transient,
};

/// Makes a device's buffers. Freed memory is pooled, so a new buffer's contents are unspecified.
/// What stays unused for two or three seconds goes back to the system.
///
/// A buffer gets at least the usage that was asked for, on every device. Where the host can't reach
/// the device's memory it isn't [`HOST_COHERENT`](crate::MemoryType::HOST_COHERENT), and mapping it
/// copies. A [`HOST_LOCAL`](crate::MemoryType::HOST_LOCAL) buffer is pinned host memory on a device
/// that [has such memory](crate::DeviceInfo::has_pinned_memory), and the host reaches that in place.
#[derive(Clone)]
pub struct Allocator(pub(super) Arc<Core>);

impl Allocator {
    /// Allocates a buffer of `size` bytes, which may be 0.
    pub fn allocate(&self, params: BufferParams, size: u64) -> Result<Buffer> {
        self.0.check_size(size)?;
        let block = Block::allocate(&self.0, size, params.is_host_local())?;
        Ok(self.buffer(params, size, Storage::Fixed(block), self.host_reaches(params)))
    }

    /// Allocates a buffer that holds a copy of `contents`, whatever access it has afterwards.
    pub fn allocate_with(&self, params: BufferParams, contents: &[u8]) -> Result<Buffer> {
        let buffer = self.allocate(params, contents.len() as u64)?;
        buffer.block()?.write(0, contents)?;
        Ok(buffer)
    }

    /// Makes a buffer that shares `bytes`, which it and its work keep alive. It never copies: where
    /// the device can't share this memory it fails. Read-only bytes give a read-only buffer.
    pub fn import(&self, mut params: BufferParams, bytes: HostBytes) -> Result<Buffer> {
        if !bytes.is_writable() {
            params.access &= MemoryAccess::READ;
        }
        let size = bytes.len() as u64;
        if size == 0 {
            return self.allocate(params, 0);
        }
        self.0.check_size(size)?;
        Ok(self.buffer(params, size, Storage::Fixed(Block::import(&self.0, bytes)?), true))
    }

    /// Makes a buffer that shares the memory of a graphics API's own, such as a `wgpu::Buffer`. The
    /// driver says which types it takes, and must be linked into the program.
    pub fn import_object(&self, params: BufferParams, object: &dyn Any) -> Result<Buffer> {
        let (block, size) = Block::import_object(&self.0, object)
            .map_err(|error| error.context(format_args!("can't import it to {}", self.0.uri)))?;
        Ok(self.buffer(params, size, Storage::Fixed(block), false))
    }

    /// A buffer whose memory is bound later, by the queue.
    pub(super) fn reserve(&self, params: BufferParams, size: u64) -> Result<Buffer> {
        self.0.check_size(size)?;
        let storage = Storage::Transient(Mutex::new(Transient::Unbound));
        Ok(self.buffer(params, size, storage, self.host_reaches(params)))
    }

    /// What could be done with a buffer of this sort and size. Empty if there can be none.
    pub fn compatibility(&self, params: BufferParams, size: u64) -> BufferCompatibility {
        use BufferCompatibility as Can;
        if self.0.check_size(size).is_err() {
            return Can::empty();
        }
        let host_reaches = self.host_reaches(params);
        let mut can = Can::ALLOCATABLE;
        can.set(Can::IMPORTABLE, self.0.info.imports_host_memory);
        can.set(Can::EXPORTABLE, host_reaches);
        can.set(Can::QUEUE_TRANSFER, params.usage.intersects(BufferUsage::TRANSFER));
        can.set(Can::QUEUE_DISPATCH, params.usage.intersects(BufferUsage::DISPATCH));
        can.set(Can::LOW_PERFORMANCE, !host_reaches && params.usage.intersects(ANY_MAPPING));
        can
    }

    /// Whether `buffer` belongs to this allocator's device.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        Arc::ptr_eq(&self.0, &buffer.allocation.core)
    }

    /// What has been allocated and freed.
    pub fn statistics(&self) -> Statistics {
        self.0.pool.statistics()
    }

    /// Frees the memory that is kept for reuse, here and in the driver.
    pub fn trim(&self) {
        self.0.pool.trim();
        self.0.pool.note_freed(0);
    }

    fn host_reaches(&self, params: BufferParams) -> bool {
        self.0.has(Features::HOST_MEMORY) || params.is_pinned_on(&self.0)
    }

    fn buffer(&self, params: BufferParams, size: u64, storage: Storage, reaches: bool) -> Buffer {
        Buffer::new(&self.0, params.granted(reaches), size, storage)
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Allocator").field(&self.0.uri).finish()
    }
}

//! Device memory: allocated buffers, buffers over host memory, and the program's own.

pub(crate) mod bind_groups;
pub(crate) mod staging;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use halvik_driver_api::{HostMemory, Result, bail, ensure, error};
use parking_lot::Mutex;
use wgpu::BufferUsages;

use self::bind_groups::{BindGroups, View};
use crate::gpu::{Gpu, LockedDrop, SharedGpu};
use crate::{exit, vulkan};

/// Sizes are rounded up to this, so that a range can be widened to whole words, or to a whole
/// vector of four, without leaving its buffer.
const PADDING: u64 = 16;

/// What every buffer that the driver uses can do.
pub const USAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

/// What the buffers of one device share.
pub(crate) struct Allocator {
    pub(crate) bind_groups: LockedDrop<Mutex<BindGroups>>,
    /// The bytes of all allocated buffers.
    allocated: AtomicU64,
    pub(crate) gpu: SharedGpu,
}

/// The host memory under an imported buffer.
pub(crate) struct Imported {
    pub(crate) addresses: Range<usize>,
    pub(crate) writable: bool,
}

/// A buffer that kernels can bind.
pub(crate) struct Buffer {
    pub(crate) raw: LockedDrop<wgpu::Buffer>,
    /// Never used again, so a cache can't confuse this buffer with a later one.
    pub(crate) id: u64,
    pub(crate) imported: Option<Imported>,
    /// Its share of the device's allocated bytes.
    counted: u64,
    allocator: Arc<Allocator>,
}

impl Allocator {
    pub(crate) fn new(gpu: SharedGpu) -> Arc<Self> {
        Arc::new(Self { bind_groups: gpu.locked_drop(Mutex::default()), allocated: 0.into(), gpu })
    }

    pub(crate) fn allocate(self: &Arc<Self>, size: u64) -> Result<Buffer> {
        let (gpu, size) = (&self.gpu, size.next_multiple_of(PADDING));
        // A software adapter promises any amount, and the process dies when that is first used.
        let (used, all) = (self.allocated.load(Ordering::Relaxed), gpu.caps.vulkan.memory_size);
        if let Some(all) = all.filter(|&all| used.saturating_add(size) > all) {
            bail!(
                ResourceExhausted,
                "can't allocate {size} bytes: {used} of the {all} that {} has are in use",
                gpu.caps.adapter.info.name
            );
        }
        let raw = gpu.create_buffer(size, USAGE)?;
        self.allocated.fetch_add(size, Ordering::Relaxed);
        Ok(self.wrap(raw, None, size))
    }

    /// A buffer over the pages around `memory`, and the offset of `memory` in it.
    pub(crate) fn import(self: &Arc<Self>, memory: HostMemory) -> Result<(Buffer, u64)> {
        let gpu = &self.gpu;
        let import = || vulkan::import(&gpu.device, &gpu.caps.vulkan, memory, USAGE);
        let (raw, offset) = gpu.checked(import)??;
        // Kernels read and write whole words.
        let start = memory.address().as_ptr().addr();
        let addresses = start / 4 * 4..(start + memory.size()).next_multiple_of(4);
        let imported = Imported { addresses, writable: memory.is_writable() };
        Ok((self.wrap(raw, Some(imported), 0), offset))
    }

    /// A buffer that the program made on the same wgpu device.
    pub(crate) fn adopt(self: &Arc<Self>, raw: &wgpu::Buffer) -> Result<Buffer> {
        let missing: Vec<_> = (USAGE - raw.usage()).iter_names().map(|(name, _)| name).collect();
        ensure!(
            missing.is_empty(),
            InvalidArgument,
            "the buffer's usage lacks {}; create it with `halvik::wgpu_31::USAGES` too",
            missing.join(" and ")
        );
        let size = raw.size();
        ensure!(
            size > 0 && size.is_multiple_of(4),
            InvalidArgument,
            "the buffer has {size} bytes, but kernels need whole words of 4, and at least one"
        );
        // Only by using it can we learn that it is another device's, or destroyed.
        let (buffer, _context) = (self.wrap(raw.clone(), None, 0), self.gpu.context.lock());
        let bound = self.bind_groups.lock().get(&self.gpu, &[buffer.view(0, 4)]);
        bound.map(|_| buffer).map_err(|why| error!(InvalidArgument, "it can't be bound: {why}"))
    }

    fn wrap(
        self: &Arc<Self>,
        raw: wgpu::Buffer,
        imported: Option<Imported>,
        counted: u64,
    ) -> Buffer {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Buffer { raw: self.gpu.locked_drop(raw), id, imported, counted, allocator: self.clone() }
    }
}

impl Buffer {
    /// Whether both are the same memory, as a buffer that was adopted twice is.
    pub(crate) fn is(&self, other: &Self) -> bool {
        *self.raw == *other.raw
    }

    pub(crate) fn view(&self, offset: u64, size: u64) -> View<'_> {
        View { buffer: self, offset, size }
    }

    pub(crate) fn max_size(gpu: &Gpu) -> u64 {
        gpu.caps.limits.max_buffer_size / PADDING * PADDING
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Allocator { bind_groups, allocated, gpu } = &*self.allocator;
        allocated.fetch_sub(self.counted, Ordering::Relaxed);
        // A cached bind group would keep the memory alive.
        if !gpu.is_inherited() && !exit::has_begun() {
            let _context = gpu.context.lock();
            bind_groups.lock().forget(self.id);
        }
    }
}

//! Device memory: allocated buffers, buffers over host memory, and the program's own.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use halvik_driver_api::{HostMemory, Result, bail, ensure, error};
use wgpu::BufferUsages;

use crate::bindings::View;
use crate::gpu::{Gated, Gpu, SharedGpu};
use crate::native;

/// Sizes are rounded up to this, so that a range can be widened to whole words, or to a whole
/// vector of four, without leaving its buffer.
pub(crate) const PADDING: u64 = 16;

/// What every buffer that the driver uses can do.
pub const USAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

/// The host memory under an imported buffer.
pub(crate) struct Imported {
    pub(crate) addresses: Range<usize>,
    pub(crate) writable: bool,
}

/// A buffer that kernels can bind.
pub(crate) struct Buffer {
    pub(crate) raw: Gated<wgpu::Buffer>,
    /// Never used again, so a cache can't confuse this buffer with a later one.
    pub(crate) id: u64,
    pub(crate) imported: Option<Imported>,
    /// Its share of the device's allocated bytes.
    counted: u64,
    gpu: SharedGpu,
}

impl Buffer {
    pub(crate) fn allocate(gpu: &SharedGpu, size: u64) -> Result<Self> {
        let size = size.next_multiple_of(PADDING);
        // A software adapter promises any amount, and the process dies when that is first used.
        let (used, all) = (gpu.allocated.load(Ordering::Relaxed), gpu.extras.memory_size);
        if let Some(all) = all.filter(|&all| used.saturating_add(size) > all) {
            bail!(
                ResourceExhausted,
                "can't allocate {size} bytes: {used} of the {all} that {} has are in use",
                gpu.adapter.info.name
            );
        }
        let raw = gpu.create_buffer(size, USAGE)?;
        gpu.allocated.fetch_add(size, Ordering::Relaxed);
        Ok(Self::new(gpu, raw, None, size))
    }

    /// A buffer over the pages around `memory`, and the offset of `memory` in it.
    pub(crate) fn import(gpu: &SharedGpu, memory: HostMemory) -> Result<(Self, u64)> {
        let (raw, offset) = native::import(gpu, memory, USAGE)?;
        // Kernels read and write whole words.
        let start = memory.address().as_ptr().addr();
        let addresses = start / 4 * 4..(start + memory.size()).next_multiple_of(4);
        let imported = Imported { addresses, writable: memory.is_writable() };
        Ok((Self::new(gpu, raw, Some(imported), 0), offset))
    }

    /// A buffer that the program made on the same wgpu device.
    pub(crate) fn adopt(gpu: &SharedGpu, raw: &wgpu::Buffer) -> Result<Self> {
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
        let (buffer, _turn) = (Self::new(gpu, raw.clone(), None, 0), gpu.gate.enter());
        let bound =
            gpu.bind_groups.lock().get(gpu, &[View { buffer: &buffer, offset: 0, size: 4 }]);
        bound.map(|_| buffer).map_err(|why| error!(InvalidArgument, "it can't be bound: {why}"))
    }

    /// Whether both are the same memory, as a buffer that was adopted twice is.
    pub(crate) fn is(&self, other: &Self) -> bool {
        *self.raw == *other.raw
    }

    fn new(gpu: &SharedGpu, raw: wgpu::Buffer, imported: Option<Imported>, counted: u64) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { raw: gpu.gated(raw), id, imported, counted, gpu: gpu.clone() }
    }

    pub(crate) fn max_size(gpu: &Gpu) -> u64 {
        gpu.limits.max_buffer_size / PADDING * PADDING
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.gpu.allocated.fetch_sub(self.counted, Ordering::Relaxed);
        // A cached bind group would keep the memory alive.
        if !self.gpu.is_inherited() && !crate::exit::has_begun() {
            let _turn = self.gpu.gate.enter();
            self.gpu.bind_groups.lock().forget(self.id);
        }
    }
}

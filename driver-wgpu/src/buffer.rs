//! Device memory: allocated buffers, and buffers over the host's own memory.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use halvik_driver_api::{HostMemory, Result, bail};
use wgpu::BufferUsages;

use crate::gpu::{Gated, Gpu, SharedGpu};
use crate::native;

/// Sizes are rounded up to this, so that a range can be widened to whole words, or to a whole
/// vector of four, without leaving its buffer.
pub(crate) const PADDING: u64 = 16;

const USAGE: BufferUsages =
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
    gpu: SharedGpu,
}

impl Buffer {
    pub(crate) fn allocate(gpu: &SharedGpu, size: u64) -> Result<Self> {
        let size = size.next_multiple_of(PADDING);
        // A software adapter promises any amount, and the process dies when that is first used.
        let (used, all) = (gpu.allocated.load(Ordering::Relaxed), gpu.extras.memory_size);
        if let Some(all) = all.filter(|&all| used + size > all) {
            bail!(
                ResourceExhausted,
                "can't allocate {size} bytes: {used} of the {all} that {} has are in use",
                gpu.adapter.info.name
            );
        }
        let raw = gpu.create_buffer(size, USAGE)?;
        gpu.allocated.fetch_add(size, Ordering::Relaxed);
        Ok(Self::new(gpu, raw, None))
    }

    /// A buffer over the pages around `memory`, and the offset of `memory` in it.
    pub(crate) fn import(gpu: &SharedGpu, memory: HostMemory) -> Result<(Self, u64)> {
        let (raw, offset) = native::import(gpu, memory, USAGE)?;
        // Kernels read and write whole words.
        let start = memory.address().as_ptr().addr();
        let addresses = start / 4 * 4..(start + memory.size()).next_multiple_of(4);
        let imported = Imported { addresses, writable: memory.is_writable() };
        Ok((Self::new(gpu, raw, Some(imported)), offset))
    }

    fn new(gpu: &SharedGpu, raw: wgpu::Buffer, imported: Option<Imported>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { raw: gpu.gated(raw), id, imported, gpu: gpu.clone() }
    }

    pub(crate) fn max_size(gpu: &Gpu) -> u64 {
        gpu.limits.max_buffer_size / PADDING * PADDING
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.imported.is_none() {
            self.gpu.allocated.fetch_sub(self.raw.size(), Ordering::Relaxed);
        }
        // A cached bind group would keep the memory alive.
        if !self.gpu.is_inherited() && !crate::exit::has_begun() {
            let _turn = self.gpu.gate.enter();
            self.gpu.bind_groups.lock().forget(self.id);
        }
    }
}

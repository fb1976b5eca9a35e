//! The mappable buffers that uploads and downloads pass through.
//!
//! They are our own because running out of memory in wgpu's staging loses the device. A batch takes
//! a bounded number, so a transfer of any size streams through the same few.

use halvik_driver_api::Result;
use wgpu::BufferUsages;

use crate::gpu::Gpu;

/// Enough for the arguments and results of a small call, and quick to make.
const SMALL: u64 = 64 << 10;
/// The most that moves in one piece.
pub(crate) const LARGE: u64 = 2 << 20;

/// A staging buffer, of which the first `used` bytes are taken.
pub(crate) struct Chunk {
    pub(crate) raw: wgpu::Buffer,
    pub(crate) used: u64,
}

/// The idle chunks of one direction. Those for uploads are mapped; those for downloads are not.
pub(crate) struct Pool {
    usage: BufferUsages,
    idle: Vec<wgpu::Buffer>,
}

impl Pool {
    pub(crate) fn new(usage: BufferUsages) -> Self {
        Self { usage, idle: Vec::new() }
    }

    /// Takes `size` bytes, at most [`LARGE`], from the last of `chunks`, adding one if that is
    /// full. Gives their offset.
    pub(crate) fn reserve(&mut self, gpu: &Gpu, chunks: &mut Vec<Chunk>, size: u64) -> Result<u64> {
        let size = size.next_multiple_of(wgpu::MAP_ALIGNMENT);
        if let Some(last) = chunks.last_mut()
            && last.used + size <= last.raw.size()
        {
            last.used += size;
            return Ok(last.used - size);
        }
        let wanted = if chunks.is_empty() && size <= SMALL { SMALL } else { LARGE };
        let raw = match self.idle.iter().rposition(|raw| raw.size() == wanted) {
            Some(index) => self.idle.remove(index),
            None => gpu.create_buffer(wanted, self.usage)?,
        };
        chunks.push(Chunk { raw, used: size });
        Ok(0)
    }

    pub(crate) fn recycle(&mut self, chunks: Vec<Chunk>) {
        self.idle.extend(chunks.into_iter().map(|chunk| chunk.raw));
    }
}

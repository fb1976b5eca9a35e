//! The pinned memory that uploads and downloads pass through, since only a copy to or from such
//! memory runs without blocking the thread that asks for it.

use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use halvik_base::Result;

use crate::context::Context;
use crate::memory::Buffer;

/// A transfer is cut into pieces of this size, so that the GPU copies one while the host fills the
/// next.
pub const PIECE: usize = 2 << 20;
/// One submission's small transfers share a chunk of this size.
const SMALLEST_CHUNK: usize = 16 << 10;
/// The most that one submission holds, and that is kept for reuse. Pinning is slow, but pinned
/// memory can't be swapped out.
const MOST_BYTES: usize = 32 << 20;

struct Chunk {
    buffer: Buffer,
    size: usize,
}

/// A device's free chunks.
pub struct Pool {
    context: Arc<Context>,
    free: Mutex<Vec<Chunk>>,
}

impl Pool {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), free: Mutex::default() })
    }

    fn free(&self) -> MutexGuard<'_, Vec<Chunk>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, least: usize) -> Result<Chunk> {
        let (size, mut free) = (least.next_power_of_two().max(SMALLEST_CHUNK), self.free());
        if let Some(at) = free.iter().rposition(|it| it.size == size) {
            return Ok(free.remove(at));
        }
        drop(free);
        Ok(Chunk { buffer: Buffer::pinned(&self.context, size)?, size })
    }

    /// Keeps the chunks that came back last.
    fn give_back(&self, chunks: &mut Vec<Chunk>) {
        let (mut free, mut kept) = (self.free(), 0);
        free.append(chunks);
        let too_old = free.iter().rposition(|it| {
            kept += it.size;
            kept > MOST_BYTES
        });
        let evicted = Vec::from_iter(free.drain(..too_old.map_or(0, |at| at + 1)));
        // Freeing can wait for the GPU.
        drop((free, evicted));
    }

    pub fn trim(&self) {
        let evicted = std::mem::take(&mut *self.free());
        drop(evicted);
    }
}

/// The chunks that one submission is using. They go back to the pool when it is cleared or dropped,
/// so the GPU must have done with them by then.
pub struct Lease {
    pool: Arc<Pool>,
    chunks: Vec<Chunk>,
    /// Of the last chunk.
    used: usize,
    held: usize,
}

impl Lease {
    pub fn new(pool: &Arc<Pool>) -> Self {
        Self { pool: pool.clone(), chunks: Vec::new(), used: 0, held: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.held >= MOST_BYTES
    }

    /// Room for at most a [`PIECE`], which is valid until the lease is cleared.
    pub fn reserve(&mut self, length: usize) -> Result<Slot> {
        if self.chunks.last().is_none_or(|last| length > last.size - self.used) {
            let chunk = self.pool.take(length)?;
            (self.used, self.held) = (0, self.held + chunk.size);
            self.chunks.push(chunk);
        }
        let address = self.chunks[self.chunks.len() - 1].buffer.address + self.used as u64;
        // Chunks are whole multiples of this, and a copy is faster from such an address.
        self.used += length.next_multiple_of(64);
        Ok(Slot { address, length })
    }

    pub fn clear(&mut self) {
        if !self.chunks.is_empty() {
            self.pool.give_back(&mut self.chunks);
            self.held = 0;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Part of a chunk.
pub struct Slot {
    pub address: u64,
    length: usize,
}

impl Slot {
    pub fn bytes(&self) -> NonNull<[u8]> {
        let first = NonNull::new(ptr::with_exposed_provenance_mut(self.address as usize));
        NonNull::slice_from_raw_parts(first.expect("CUDA allocates nothing at 0"), self.length)
    }
}

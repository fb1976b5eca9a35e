//! Buffers: host memory that is allocated here or imported.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use halvik_driver_api::{HostMemory, Result, error};
use memmap2::MmapMut;

/// What the compiler tells LLVM about the address of every binding.
pub(crate) const ALIGNMENT: usize = 64;
/// The largest buffer: 1 TiB, or what a 32-bit address space could hold.
pub(crate) const MAX_SIZE: u64 = if usize::BITS < 64 { 1 << 30 } else { 1 << 40 };
/// Readable bytes after a buffer, for a kernel that loads a whole vector at its end.
const SLACK: usize = 64;
/// From this size memory is mapped, so that pages are zeroed by whichever core first uses them.
const MAP_FROM: usize = 128 << 10;
const HUGE_PAGE: usize = 2 << 20;

pub(crate) struct Buffer {
    memory: HostMemory,
    owner: Owner,
}

enum Owner {
    Heap(Layout),
    Mapping { _pages: MmapMut },
    Host,
}

impl Buffer {
    /// Allocates zeroed memory at an address that [`ALIGNMENT`] divides.
    pub(crate) fn allocate(size: u64) -> Result<Self> {
        let allocated = match size as usize {
            _ if size > MAX_SIZE => None,
            size @ ..MAP_FROM => from_heap(size + SLACK),
            size => from_pages(size + SLACK),
        };
        let (address, owner) = allocated.ok_or_else(|| {
            error!(ResourceExhausted, "the host has no memory for a buffer of {size} bytes")
        })?;
        // SAFETY: the bytes are zeroed, and `owner` keeps them until the buffer is dropped.
        Ok(Self { memory: unsafe { HostMemory::new(address, size as usize, true) }, owner })
    }

    pub(crate) fn import(memory: HostMemory) -> Self {
        Self { memory, owner: Owner::Host }
    }

    pub(crate) fn memory(&self) -> HostMemory {
        self.memory
    }

    /// The address of the byte at `offset`.
    pub(crate) fn at(&self, offset: u64) -> *mut u8 {
        self.memory.address().as_ptr().wrapping_add(offset as usize)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `from_heap` allocated it with this layout.
            unsafe { alloc::dealloc(self.at(0), layout) }
        }
    }
}

fn from_heap(size: usize) -> Option<(NonNull<u8>, Owner)> {
    let layout = Layout::from_size_align(size, ALIGNMENT).ok()?;
    // SAFETY: the slack makes the size more than 0.
    Some((NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, Owner::Heap(layout)))
}

fn from_pages(size: usize) -> Option<(NonNull<u8>, Owner)> {
    let huge = cfg!(target_os = "linux") && size >= HUGE_PAGE;
    let mut pages = MmapMut::map_anon(if huge { size + HUGE_PAGE } else { size }).ok()?;
    let skip = if huge { pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE } else { 0 };
    #[cfg(target_os = "linux")]
    if huge {
        // Only whole huge pages, so that the tail costs no extra memory. Small pages still work
        // if the system declines.
        let _ = pages.advise_range(memmap2::Advice::HugePage, skip, size - size % HUGE_PAGE);
    }
    Some((NonNull::new(pages.as_mut_ptr().wrapping_add(skip))?, Owner::Mapping { _pages: pages }))
}

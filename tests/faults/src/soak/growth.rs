//! Measures the process between rounds, and judges whether it grew.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use halvik_soak::process::{descriptors, resident, settled_threads};

/// Each figure's name, and by how much it may grow.
///
/// Rust's heap is counted exactly, so it shows a small leak; it only varies with what the caches
/// hold. Resident memory is noisy, but has what the GPU's driver takes too.
const FIGURES: [(&str, u64); 4] =
    [("KiB of heap", 256), ("KiB resident", 32 << 10), ("threads", 0), ("descriptors", 0)];

/// The bytes of the heap that are in use.
struct Counting(AtomicUsize);

#[global_allocator]
static HEAP: Counting = Counting(AtomicUsize::new(0));

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}

pub struct Sample([u64; 4]);

impl Sample {
    pub const HEADINGS: &str = "heap KiB  resident KiB  threads  descriptors";

    pub fn take() -> Self {
        let threads = settled_threads();
        // SAFETY: it only gives free pages back to the system.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        let _ = unsafe { libc::malloc_trim(0) };
        let (heap, resident) = (HEAP.0.load(Relaxed) as u64, resident(std::process::id()));
        Self([heap >> 10, resident >> 10, threads, descriptors()])
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [heap, resident, threads, descriptors] = self.0;
        write!(f, "{heap:>8}  {resident:>12}  {threads:>7}  {descriptors:>11}")
    }
}

/// Caches fill and workers start in the first third of the rounds. A figure has grown if it is
/// above that third's peak, by more than it may be, all through the last quarter.
pub fn faults(samples: &[Sample]) -> Vec<String> {
    let (early, late) = (&samples[..samples.len() / 3], &samples[samples.len() * 3 / 4..]);
    let grown = FIGURES.into_iter().enumerate().filter_map(|(index, (name, allowed))| {
        let before = early.iter().map(|it| it.0[index]).max()?;
        let after = late.iter().map(|it| it.0[index]).min()?;
        (after > before + allowed).then(|| format!("it grew from {before} to {after} {name}"))
    });
    grown.collect()
}

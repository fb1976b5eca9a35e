//! Private copies of modules and weights, which no later change to their source can reach.
//!
//! Equal copies are one copy. Equality is found by comparing the bytes, because a file's name, size
//! and time can all stay the same while its content changes.

use std::fs::{File, Metadata};
use std::ops::{Deref, Range};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use crate::fork::{Lazy, PerProcess};
use crate::{Result, ensure, error};
use memmap2::MmapMut;

use crate::{WeakTable, parallel, positional};

/// What compiled kernels assume of an address, and how far they may load past a buffer's end.
const ALIGNMENT: usize = 64;
/// Also what one thread reads at a time, so that no two wait for the same page to be zeroed.
const HUGE_PAGE: usize = 2 << 20;
/// From this size, memory is mapped, so that it goes back to the system when it is dropped.
const MAP_FROM: usize = 64 << 10;
/// More threads than this don't read a cached file any faster.
const MOST_THREADS: usize = 8;

/// Fills a slice with a source's bytes from an offset on.
pub type Reader<'a> = &'a (dyn Fn(u64, &mut [u8]) -> Result<()> + Sync);

/// Bytes at an address that 64 divides, in memory of the process's own.
pub struct Snapshot {
    memory: Memory,
    range: Range<usize>,
}

enum Memory {
    Heap(Vec<u8>),
    Pages(MmapMut),
}

impl Snapshot {
    /// The `length` bytes that `read` gives. If a snapshot of the same `name` has the same bytes,
    /// it is shared. Several threads read at once unless they must go `in_order`.
    pub fn take(name: &str, length: u64, in_order: bool, read: Reader<'_>) -> Result<Arc<Self>> {
        // Held while reading, so that threads which load the same weights at once make one copy.
        static LIVE: Lazy<PerProcess<WeakTable<Weak<Snapshot>>>> = Lazy::new(PerProcess::default);
        let mut live = LIVE.lock();
        let known = live.of(name, length, |it| it.strong_count() > 0);
        for candidate in known.iter().filter_map(Weak::upgrade) {
            let held = |at: u64, piece: &mut [u8]| {
                piece.copy_from_slice(&candidate[at as usize..][..piece.len()]);
                Ok(())
            };
            if same_bytes(length, &held, read)? {
                return Ok(candidate);
            }
        }
        let new = Arc::new(Self::read(length, in_order, read)?);
        known.push(Arc::downgrade(&new));
        Ok(new)
    }

    /// All of an open file, which must not change meanwhile.
    pub fn of_file(file: &File) -> Result<Arc<Self>> {
        let version = FileVersion::of(&file.metadata()?);
        let read = |at, piece: &mut [u8]| Ok(positional::read(file, piece, at)?);
        let snapshot = Self::take("", version.length, false, &read);
        let is_unchanged = FileVersion::of(&file.metadata()?) == version;
        ensure!(is_unchanged, DataLoss, "it changed while it was being read; try again");
        snapshot
    }

    /// A copy of `bytes`.
    pub fn of_memory(name: &str, bytes: &[u8]) -> Result<Arc<Self>> {
        Self::take(name, bytes.len() as u64, false, &|at, piece| {
            piece.copy_from_slice(&bytes[at as usize..][..piece.len()]);
            Ok(())
        })
    }

    fn read(length: u64, in_order: bool, read: Reader<'_>) -> Result<Self> {
        let mut new = usize::try_from(length).ok().and_then(Self::zeroed).ok_or_else(|| {
            error!(ResourceExhausted, "the host has no memory for a copy of {length} bytes")
        })?;
        let bytes = match &mut new.memory {
            Memory::Heap(bytes) => &mut bytes[new.range.clone()],
            Memory::Pages(pages) => &mut pages[new.range.clone()],
        };
        let is_alone = in_order || bytes.len() <= HUGE_PAGE;
        let threads = if is_alone { 1 } else { parallel::cores().min(MOST_THREADS) };
        let pieces = bytes.chunks_mut(HUGE_PAGE).enumerate();
        parallel::map(pieces, threads, None, |(index, it)| read((index * HUGE_PAGE) as u64, it))?;
        Ok(new)
    }

    fn zeroed(length: usize) -> Option<Self> {
        let is_huge = cfg!(target_os = "linux") && length >= HUGE_PAGE;
        let alignment = if is_huge { HUGE_PAGE } else { ALIGNMENT };
        let size = length.checked_add(alignment + ALIGNMENT)?;
        let memory = match length {
            ..MAP_FROM => Memory::Heap(bytemuck::try_zeroed_vec(size).ok()?),
            _ => Memory::Pages(MmapMut::map_anon(size).ok()?),
        };
        let start = memory.bytes().as_ptr().addr().wrapping_neg() % alignment;
        #[cfg(target_os = "linux")]
        if let (true, Memory::Pages(pages)) = (is_huge, &memory) {
            // Only whole huge pages, so that the tail costs no extra memory. Small pages still work
            // if the system declines.
            let advice = memmap2::Advice::HugePage;
            let _ = pages.advise_range(advice, start, length - length % HUGE_PAGE);
        }
        Some(Self { memory, range: start..start + length })
    }

    /// The bytes, and zeros after them up to a multiple of 64.
    pub fn padded(&self) -> &[u8] {
        &self.memory.bytes()[self.range.start..][..self.range.len().next_multiple_of(ALIGNMENT)]
    }
}

impl Memory {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pages(pages) => pages,
        }
    }
}

impl Deref for Snapshot {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory.bytes()[self.range.clone()]
    }
}

impl AsRef<[u8]> for Snapshot {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Whether two sources begin with the same `length` bytes.
pub fn same_bytes(length: u64, first: Reader<'_>, second: Reader<'_>) -> Result<bool> {
    // Small enough to stay in the cache, and large enough to be worth a trip to a GPU.
    const PIECE: u64 = 1 << 20;
    let mut scratch = vec![0; 2 * length.min(PIECE) as usize];
    for at in (0..length).step_by(PIECE as usize) {
        let size = PIECE.min(length - at) as usize;
        let (one, other) = scratch[..2 * size].split_at_mut(size);
        first(at, one).and_then(|()| second(at, other))?;
        if one != other {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What tells one file from another, and from itself after a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileVersion {
    /// The device and the inode, where the system has them.
    pub identity: (u64, u64),
    /// Its length in bytes.
    pub length: u64,
    modified: Option<SystemTime>,
}

impl FileVersion {
    /// As the file is now.
    pub fn of(metadata: &Metadata) -> Self {
        let identity = std::cfg_select! {
            unix => {{
                use std::os::unix::fs::MetadataExt;
                (metadata.dev(), metadata.ino())
            }}
            _ => (0, 0),
        };
        Self { identity, length: metadata.len(), modified: metadata.modified().ok() }
    }
}

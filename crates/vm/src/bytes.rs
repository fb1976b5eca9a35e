//! Immutable bytes that keep their owner alive, and the mapping of a file into them.

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::{fmt, io};

use halvik_base::Snapshot;

/// A range of immutable bytes, with a share of whatever owns them: a mapped file, a `Vec`, a
/// static. Cloning copies no bytes, and their address holds for as long as any clone lives.
///
/// The bytes have whatever alignment their owner gives them.
#[derive(Clone)]
pub struct SharedBytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
    is_lent: bool,
}

impl SharedBytes {
    /// Takes over `owner`, which must give the same bytes each time it is asked.
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner), is_lent: true }
    }

    pub(crate) fn of_snapshot(snapshot: Arc<Snapshot>) -> Self {
        Self { range: 0..snapshot.len(), owner: snapshot, is_lent: false }
    }

    /// Whether the memory is someone else's, and not a private copy or mapping.
    #[doc(hidden)]
    pub fn is_lent(&self) -> bool {
        self.is_lent
    }

    /// The same bytes, to be used as a private copy is: a kernel that calls imports gets its
    /// constants where they lie, on its promise not to write to them.
    #[doc(hidden)]
    pub fn adopted(self) -> Self {
        Self { is_lent: false, ..self }
    }

    /// The same bytes, which also keep `companion` alive.
    #[doc(hidden)]
    pub fn with(self, companion: impl Send + Sync + 'static) -> Self {
        struct Both<T>(SharedBytes, T);
        impl<T> AsRef<[u8]> for Both<T> {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        Self { is_lent: self.is_lent, ..Self::new(Both(self, companion)) }
    }

    #[allow(unsafe_code)]
    pub(crate) fn map(file: &File) -> io::Result<Self> {
        let mut options = memmap2::MmapOptions::new();
        // Copy-on-write, so that a kernel which wrongly writes to a constant doesn't crash. Where
        // the system won't promise that much memory, read-only will do.
        // SAFETY: nothing here writes to it. No program can keep another from changing a mapped
        // file, so `Module::map` asks that of its caller.
        unsafe {
            let copy = options.no_reserve_swap().map_copy(file);
            let copy = copy.map(|pages| Self { is_lent: false, ..Self::new(pages) });
            copy.or_else(|_| memmap2::Mmap::map(file).map(Self::new))
        }
    }

    /// `length` bytes from `offset` on, or `None` if they aren't all there.
    pub fn slice(&self, offset: u64, length: u64) -> Option<Self> {
        let start = self.range.start.checked_add(offset.try_into().ok()?)?;
        let end = start.checked_add(length.try_into().ok()?)?;
        (end <= self.range.end).then(|| Self { range: start..end, ..self.clone() })
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedBytes({} bytes)", self.range.len())
    }
}

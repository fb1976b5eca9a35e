//! Host access to a buffer through an address: its own where it has one, otherwise a copy's.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use halvik_base::{Result, ensure};

use super::mirror::Window;
use super::{Buffer, BufferUsage, HostBytes, MemoryAccess, subrange};

/// How long a mapping is meant to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MappingMode {
    /// For a while, during which the device leaves the bytes alone.
    Scoped,
    /// While the device uses the buffer too.
    Persistent,
}

impl Buffer {
    /// Maps the buffer; map a [`subspan`](Self::subspan) for a part of it. It doesn't wait for
    /// queued work. With [`DISCARD`](MemoryAccess::DISCARD) the mapping's contents are unspecified.
    pub fn map(&self, mode: MappingMode, access: MemoryAccess) -> Result<Mapping> {
        let (usage, purpose) = match mode {
            MappingMode::Scoped => (BufferUsage::MAPPING_SCOPED, "a scoped mapping"),
            MappingMode::Persistent => (BufferUsage::MAPPING_PERSISTENT, "a persistent mapping"),
        };
        self.check_usage(usage, purpose)?;
        let needed = access - MemoryAccess::DISCARD;
        ensure!(!needed.is_empty(), InvalidArgument, "a mapping needs READ or WRITE, not {access}");
        self.check_access(needed, "the mapping")?;

        let (bytes, window) = self.reach(access.contains(MemoryAccess::WRITE))?;
        Ok(Mapping { bytes, access, window })
    }

    /// The bytes of a persistent mapping with all the access that the buffer has, whatever its
    /// usage. The mapping lasts as long as they do.
    #[doc(hidden)]
    pub fn map_bytes(&self) -> Result<HostBytes> {
        self.check_access(MemoryAccess::READ, "the mapping")?;
        match self.reach(self.access().contains(MemoryAccess::WRITE))? {
            (bytes, None) => Ok(bytes),
            // SAFETY: the window keeps its bytes alive, and makes no reference to them.
            (bytes, Some(it)) => {
                Ok(unsafe { HostBytes::from_memory(bytes.memory(), Arc::new(it)) })
            }
        }
    }

    fn reach(&self, writable: bool) -> Result<(HostBytes, Option<Window>)> {
        if let Some(bytes) = self.export()? {
            return Ok((bytes, None));
        }
        let window =
            Window::open(&self.block()?, self.offset..self.offset + self.length, writable)?;
        Ok((window.bytes()?, Some(window)))
    }
}

/// A buffer's bytes in host memory. It keeps that memory alive, even past a dealloca.
///
/// On every device, work sees what was written here before it started, and what work wrote is here
/// by the time that it signals. Where the host can't reach the device's memory this is a copy, and
/// each operation on the buffer pays for keeping the two alike, so keep it no longer than needed.
///
/// Unmapping flushes it. Dropping it does too, but can't report a failure.
pub struct Mapping {
    bytes: HostBytes,
    access: MemoryAccess,
    /// What `bytes` are part of, unless they are the buffer's own.
    window: Option<Window>,
}

impl Mapping {
    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Whether its length is 0.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The first byte, for reading.
    pub fn as_ptr(&self) -> *const u8 {
        self.bytes.address()
    }

    /// The first byte, for writing.
    pub fn as_mut_ptr(&mut self) -> Result<*mut u8> {
        self.check(MemoryAccess::WRITE, "writing")?;
        Ok(self.bytes.address())
    }

    /// Copies the bytes at `offset` to `target`.
    pub fn read(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        self.check(MemoryAccess::READ, "reading")?;
        self.bytes.read(self.range(offset, target.len() as u64)?.start, target)
    }

    /// Copies `source` to `offset`.
    pub fn write(&mut self, offset: u64, source: &[u8]) -> Result<()> {
        self.check(MemoryAccess::WRITE, "writing")?;
        self.bytes.write(self.range(offset, source.len() as u64)?.start, source)
    }

    /// Sends the host's writes to a range to the device now. Only another API that
    /// [shares the buffer](crate::Allocator::import_object) needs that.
    pub fn flush(&mut self, offset: u64, length: u64) -> Result<()> {
        self.check(MemoryAccess::WRITE, "flushing")?;
        let range = self.range(offset, length)?;
        self.window.iter().try_for_each(|window| window.flush(range.clone()))
    }

    /// Fetches what such an API has written to a range.
    pub fn invalidate(&mut self, offset: u64, length: u64) -> Result<()> {
        self.check(MemoryAccess::READ, "invalidating")?;
        let range = self.range(offset, length)?;
        self.window.iter().try_for_each(|window| window.refresh(range.clone()))
    }

    /// Ends the mapping.
    pub fn unmap(self) -> Result<()> {
        self.window.map_or(Ok(()), Window::close)
    }

    fn check(&self, needed: MemoryAccess, purpose: &str) -> Result<()> {
        ensure!(
            self.access.contains(needed),
            PermissionDenied,
            "the mapping allows access {}, but {purpose} needs {needed}",
            self.access
        );
        Ok(())
    }

    fn range(&self, offset: u64, length: u64) -> Result<Range<u64>> {
        subrange(offset, length, self.len(), "a mapping").map(|length| offset..offset + length)
    }
}

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mapping({} bytes, {})", self.len(), self.access)
    }
}

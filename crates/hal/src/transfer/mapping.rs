//! Host access to a buffer through an address: its own where it has one, otherwise a copy's.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use halvik_base::{Result, ensure};

use crate::host::{HostBytes, ShadowView, subrange};
use crate::memory::{Buffer, BufferUsage, MemoryAccess};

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

        let (bytes, view) = self.reach(access.contains(MemoryAccess::WRITE))?;
        Ok(Mapping { bytes, access, view })
    }

    /// The bytes of a persistent mapping with all the access that the buffer has, whatever its
    /// usage. The mapping lasts as long as they do.
    #[doc(hidden)]
    pub fn map_bytes(&self) -> Result<HostBytes> {
        self.check_access(MemoryAccess::READ, "the mapping")?;
        let (bytes, view) = self.reach(self.access().contains(MemoryAccess::WRITE))?;
        let Some(view) = view else { return Ok(bytes) };
        // SAFETY: the view keeps its bytes alive, and makes no reference to them.
        Ok(unsafe { HostBytes::from_memory(bytes.memory, Arc::new(view)) })
    }

    /// Its own memory, or `None` if the host can't reach that. This never copies.
    pub fn export(&self) -> Result<Option<HostBytes>> {
        let Some(bytes) = self.writable_block()?.host_bytes() else { return Ok(None) };
        let bytes = bytes.slice(self.offset, self.length)?;
        let writable = self.access().contains(MemoryAccess::WRITE);
        Ok(Some(if writable { bytes } else { bytes.into_read_only() }))
    }

    /// The same memory, read-only. A buffer that is copied on write goes on sharing its source's.
    #[doc(hidden)]
    pub fn export_for_reading(&self) -> Result<Option<HostBytes>> {
        self.check_access(MemoryAccess::READ, "reading it")?;
        let bytes = self.block()?.host_bytes();
        bytes.map(|it| Ok(it.slice(self.offset, self.length)?.into_read_only())).transpose()
    }

    /// The graphics API's own buffer that holds it, and its offset there: the reverse of
    /// [`import_object`](crate::Allocator::import_object). That memory is never reused.
    pub fn export_object(&self) -> Result<(Box<dyn Any + Send>, u64)> {
        let object = self.writable_block()?.export_object();
        let object =
            object.map_err(|error| error.context(format_args!("can't export {self:?}")))?;
        Ok((object, self.block()?.location().1 + self.offset))
    }

    fn reach(&self, writable: bool) -> Result<(HostBytes, Option<ShadowView>)> {
        if let Some(bytes) = self.export()? {
            return Ok((bytes, None));
        }
        let range = self.offset..self.offset + self.length;
        let view = ShadowView::open(Box::new(self.block()?), range, writable)?;
        Ok((view.bytes()?, Some(view)))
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
    view: Option<ShadowView>,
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
        self.view.iter().try_for_each(|view| view.flush(range.clone()))
    }

    /// Fetches what such an API has written to a range.
    pub fn invalidate(&mut self, offset: u64, length: u64) -> Result<()> {
        self.check(MemoryAccess::READ, "invalidating")?;
        let range = self.range(offset, length)?;
        self.view.iter().try_for_each(|view| view.refresh(range.clone()))
    }

    /// Ends the mapping.
    pub fn unmap(self) -> Result<()> {
        self.view.map_or(Ok(()), |mut view| view.close())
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

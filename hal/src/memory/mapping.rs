//! Host access to a buffer through an address: its own where it has one, otherwise a copy's.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use halvik_status::{Result, ensure, error};

use super::{Block, Buffer, BufferUsage, HostBytes, MemoryAccess, subrange};
use crate::commands::Direction;

/// How long a mapping is meant to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MappingMode {
    /// For a while, during which the device leaves the bytes alone.
    Scoped,
    /// While the device uses the buffer too. Flush after writing, and invalidate before reading.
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

        let (bytes, copy_of) = match self.export()? {
            Some(bytes) => (bytes, None),
            None => {
                let length = self.length.try_into().map_err(|_| {
                    error!(ResourceExhausted, "can't map {} bytes on this host", self.length)
                })?;
                (HostBytes::zeroed(length)?, Some((self.block()?, self.offset)))
            }
        };
        let mapping = Mapping { bytes, mode, access, copy_of, dirty: Vec::new(), lent: false };
        if !access.contains(MemoryAccess::DISCARD) {
            mapping.transfer(Direction::Download, 0..self.length)?;
        }
        Ok(mapping)
    }
}

/// A buffer's bytes in host memory. It keeps that memory alive, even past a dealloca.
///
/// Unmapping flushes what was written and not yet flushed. Dropping it does too, but can't report
/// a failure.
pub struct Mapping {
    bytes: HostBytes,
    mode: MappingMode,
    access: MemoryAccess,
    /// The block and offset that `bytes` stand for, unless they are the buffer's own.
    copy_of: Option<(Arc<Block>, u64)>,
    /// What must still be flushed. Flushing more would undo the device's own writes.
    dirty: Vec<Range<u64>>,
    /// Whether it is scoped and its address is out, so that any byte may change until its end.
    lent: bool,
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

    /// The first byte, for writing. All of the mapping counts as written: until its end if it is
    /// scoped, and until the next flush if it is persistent.
    pub fn as_mut_ptr(&mut self) -> Result<*mut u8> {
        self.check(MemoryAccess::WRITE, "writing")?;
        self.mark_dirty(0..self.len());
        self.lent = self.mode == MappingMode::Scoped;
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
        let range = self.range(offset, source.len() as u64)?;
        self.bytes.write(offset, source)?;
        self.mark_dirty(range);
        Ok(())
    }

    /// Makes the host's writes to a range visible to work that is submitted afterwards.
    pub fn flush(&mut self, offset: u64, length: u64) -> Result<()> {
        self.check(MemoryAccess::WRITE, "flushing")?;
        self.synchronise(Direction::Upload, self.range(offset, length)?)
    }

    /// Makes finished work's writes to a range visible to the host.
    pub fn invalidate(&mut self, offset: u64, length: u64) -> Result<()> {
        self.check(MemoryAccess::READ, "invalidating")?;
        self.synchronise(Direction::Download, self.range(offset, length)?)
    }

    /// Ends the mapping.
    pub fn unmap(mut self) -> Result<()> {
        self.flush_dirty()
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

    fn mark_dirty(&mut self, range: Range<u64>) {
        match self.dirty.last_mut() {
            Some(last) if range.start <= last.end && last.start <= range.end => {
                *last = last.start.min(range.start)..last.end.max(range.end);
            }
            _ if self.copy_of.is_some() => self.dirty.push(range),
            _ => {}
        }
    }

    fn synchronise(&mut self, direction: Direction, done: Range<u64>) -> Result<()> {
        self.transfer(direction, done.clone())?;
        let around =
            |it: &Range<u64>| [it.start..it.end.min(done.start), it.start.max(done.end)..it.end];
        self.dirty = self.dirty.iter().flat_map(around).filter(|it| !it.is_empty()).collect();
        Ok(())
    }

    fn flush_dirty(&mut self) -> Result<()> {
        let dirty = std::mem::take(&mut self.dirty);
        if std::mem::take(&mut self.lent) {
            return self.transfer(Direction::Upload, 0..self.len());
        }
        dirty.into_iter().try_for_each(|range| self.transfer(Direction::Upload, range))
    }

    fn transfer(&self, direction: Direction, range: Range<u64>) -> Result<()> {
        let Some((block, offset)) = &self.copy_of else { return Ok(()) };
        let bytes = self.bytes.slice(range.start, range.end - range.start)?;
        block.transfer(direction, offset + range.start, &bytes)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // Only a failing device refuses a flush, and its next work reports that.
        let _ = self.flush_dirty();
    }
}

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mapping({} bytes, {})", self.len(), self.access)
    }
}

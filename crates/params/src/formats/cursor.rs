//! Reads a file's tables through a small window, checking each length against the file's.

use halvik_base::{Result, ensure, error};

use crate::{FileHandle, limits};

const WINDOW: u64 = 16 << 10;

pub(super) struct Cursor<'a> {
    file: &'a FileHandle,
    pub(super) position: u64,
    window: Vec<u8>,
    window_start: u64,
    /// The bytes that have been taken. A file of zeros can be a table that goes on to its end.
    taken: u64,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(file: &'a FileHandle) -> Self {
        Self { file, position: 0, window: Vec::new(), window_start: 0, taken: 0 }
    }

    pub(super) fn at(&mut self, position: u64) -> &mut Self {
        self.position = position;
        self
    }

    pub(super) fn skip(&mut self, length: u64) -> Result<()> {
        self.file.check(self.position, length)?;
        self.position += length;
        Ok(())
    }

    pub(super) fn take(&mut self, length: u64) -> Result<&[u8]> {
        let start = self.position;
        self.skip(length)?;
        if length == 0 {
            return Ok(&[]);
        }
        self.taken = self.taken.saturating_add(length);
        ensure!(
            self.taken <= limits::TABLE_BYTES,
            ResourceExhausted,
            "its tables go past the limit of {} bytes",
            limits::TABLE_BYTES
        );
        let window_end = self.window_start + self.window.len() as u64;
        if start < self.window_start || self.position > window_end {
            let size = length.max(WINDOW).min(self.file.len() - start);
            let size = usize::try_from(size).unwrap_or(usize::MAX);
            self.window.clear();
            self.window.try_reserve_exact(size).map_err(|_| {
                error!(ResourceExhausted, "no memory for the {length} bytes at offset {start}")
            })?;
            self.window.resize(size, 0);
            self.window_start = start;
            self.file.read(start, &mut self.window)?;
        }
        Ok(&self.window[(start - self.window_start) as usize..][..length as usize])
    }

    /// A parameter's name.
    pub(super) fn name(&mut self, length: u64) -> Result<&str> {
        let start = self.position;
        limits::check(length, limits::NAME_BYTES, "bytes in its name")?;
        str::from_utf8(self.take(length)?)
            .map_err(|_| error!(InvalidArgument, "the name at offset {start} is not UTF-8"))
    }

    /// A little-endian number of at most 8 bytes.
    pub(super) fn number(&mut self, size: u64) -> Result<u64> {
        Ok(self.take(size)?.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    pub(super) fn u32(&mut self) -> Result<u32> {
        self.number(4).map(|it| it as u32)
    }

    pub(super) fn u64(&mut self) -> Result<u64> {
        self.number(8)
    }
}

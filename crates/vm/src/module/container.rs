//! Finds the FlatBuffer and the constants in a file.
//!
//! A module is a size-prefixed FlatBuffer, then its large constants from the next multiple of 64
//! bytes on. A zip header may come first, which makes the file an uncompressed archive as well.

use std::fs::File;

use halvik_base::positional;
use halvik_base::{Error, Result, ensure, error};

use super::sniff;
use crate::SharedBytes;

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const ZIP_HEADER_SIZE: usize = 30;
const IDENTIFIER: &[u8] = b"IREE";
/// The size prefix, the root table's offset and the identifier.
const PREFIX_SIZE: usize = 12;

pub(crate) struct Container {
    pub file: SharedBytes,
    pub flatbuffer: SharedBytes,
    constants_start: u64,
}

impl Container {
    pub fn open(file: SharedBytes, source: &str) -> Result<Self> {
        let (start, length) = Self::find_flatbuffer(&file, source)?;
        let flatbuffer = file.slice(start, length).ok_or_else(|| cut_off(&file, start + length))?;
        Ok(Self { file, flatbuffer, constants_start: (start + length).next_multiple_of(64) })
    }

    /// Refuses a file of `length` bytes that doesn't begin as a module does.
    pub fn check_start(file: &File, length: u64, source: &str) -> Result<()> {
        // A zip header can have a name and an extra field of 64 KiB each.
        const LONGEST_START: usize = ZIP_HEADER_SIZE + (128 << 10) + PREFIX_SIZE;
        let mut start = vec![0; length.min(LONGEST_START as u64) as usize];
        positional::read(file, &mut start, 0)?;
        Self::find_flatbuffer(&start, source).map(drop)
    }

    /// Its offset and length.
    fn find_flatbuffer(file: &[u8], source: &str) -> Result<(u64, u64)> {
        ensure!(
            !file.is_empty(),
            InvalidArgument,
            "expected a compiled module (.vmfb), but the file is empty"
        );
        let mut start = 0;
        if file.starts_with(ZIP_MAGIC) {
            let header =
                file.get(..ZIP_HEADER_SIZE).ok_or_else(|| cut_off(file, ZIP_HEADER_SIZE as u64))?;
            let length = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
            start = ZIP_HEADER_SIZE + length(26) + length(28);
            if file.len() < start + PREFIX_SIZE {
                return Err(cut_off(file, (start + PREFIX_SIZE) as u64));
            }
        }
        let prefix = file[start..]
            .first_chunk::<PREFIX_SIZE>()
            .filter(|prefix| prefix.ends_with(IDENTIFIER));
        let prefix = prefix.ok_or_else(|| {
            error!(
                InvalidArgument,
                "expected a compiled module (.vmfb), found {}",
                sniff::describe(file, source)
            )
        })?;
        Ok((start as u64 + 4, halvik_base::flatbuffer::u32_in(prefix, 0).into()))
    }

    /// A constant that is stored after the FlatBuffer.
    pub fn constant(&self, offset: u64, length: u64) -> Result<SharedBytes> {
        let start = if length == 0 { 0 } else { self.constants_start.saturating_add(offset) };
        self.file
            .slice(start, length)
            .ok_or_else(|| cut_off(&self.file, start.saturating_add(length)))
    }
}

#[cold]
fn cut_off(file: &[u8], needed: u64) -> Error {
    error!(
        InvalidArgument,
        "the module is cut off: it has {} bytes and needs at least {needed}; copy or compile it \
         again",
        file.len()
    )
}

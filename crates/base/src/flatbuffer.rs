//! Reads FlatBuffers tables at any alignment, checking each access as it is made.
//!
//! The `flatbuffers` crate would need generated code, aligned input and a pass over the whole
//! buffer, of which the debug tables are often the larger part and seldom read.

use std::ops::Range;

use crate::{Error, Result, bail, ensure, error};

#[cold]
fn outside(position: usize) -> Error {
    error!(
        InvalidArgument,
        "the module is damaged: its tables point outside it, near byte {position}"
    )
}

fn array<const N: usize>(data: &[u8], position: usize) -> Result<[u8; N]> {
    data.get(position..).and_then(<[u8]>::first_chunk).copied().ok_or_else(|| outside(position))
}

/// Follows the forward offset that is stored at `position`.
fn follow(data: &[u8], position: usize) -> Result<usize> {
    let offset = u32::from_le_bytes(array(data, position)?) as usize;
    position
        .checked_add(offset)
        .filter(|&target| target < data.len())
        .ok_or_else(|| outside(position))
}

/// The FlatBuffer after an executable's header.
fn contents<'a>(data: &'a [u8], format: &str, magic: &str) -> Result<&'a [u8]> {
    const HEADER_BYTES: usize = 64;
    ensure!(
        data.starts_with(magic.as_bytes()),
        InvalidArgument,
        "not a `{format}` executable: expected it to start with `{magic}`, found `{}`",
        data[..data.len().min(4)].escape_ascii()
    );
    let Some((header, rest)) = data.split_first_chunk::<HEADER_BYTES>() else {
        bail!(InvalidArgument, "the executable is cut off inside its {HEADER_BYTES}-byte header");
    };
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |high, low| high << 8 | u64::from(*low));
    let (version, size) = (number(&header[4..8]), number(&header[8..16]));
    ensure!(
        version == 0,
        Unimplemented,
        "the executable's container has version {version}, expected 0; compile with IREE 3.14"
    );
    usize::try_from(size).ok().and_then(|size| rest.get(..size)).ok_or_else(|| {
        error!(
            InvalidArgument,
            "the executable is cut off: expected {size} bytes, found {}",
            rest.len()
        )
    })
}

/// A table. Its fields are numbered from 0; one that is absent reads as zero or empty.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    data: &'a [u8],
    position: usize,
    /// Where each field is, from the start of the table.
    offsets: &'a [[u8; 2]],
}

impl<'a> Table<'a> {
    /// The table that a buffer begins with.
    pub fn root(data: &'a [u8]) -> Result<Self> {
        Self::behind(data, 0)
    }

    /// The root of an executable for a GPU, which has a header that begins with its format's `magic`.
    pub fn of_executable(data: &'a [u8], format: &str, magic: &str) -> Result<Self> {
        Self::root(contents(data, format, magic)?)
    }

    /// The table that the offset at `pointer` leads to.
    fn behind(data: &'a [u8], pointer: usize) -> Result<Self> {
        let position = follow(data, pointer)?;
        let back = i32::from_le_bytes(array(data, position)?);
        let vtable = position.checked_sub_signed(back as isize).ok_or_else(|| outside(position))?;
        let size = u16::from_le_bytes(array(data, vtable)?);
        let offsets = data[vtable..].get(4..size.into()).ok_or_else(|| outside(position))?;
        Ok(Self { data, position, offsets: offsets.as_chunks().0 })
    }

    fn field(&self, field: usize) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.offsets.get(field)?);
        (offset != 0).then(|| self.position + usize::from(offset))
    }

    /// Whether a field is present.
    pub fn has(&self, field: usize) -> bool {
        self.field(field).is_some()
    }

    /// The bytes of a number or a struct, which lie in the table itself.
    pub fn inline<const N: usize>(&self, field: usize) -> Result<[u8; N]> {
        self.field(field).map_or(Ok([0; N]), |position| array(self.data, position))
    }

    /// A byte.
    pub fn u8(&self, field: usize) -> Result<u8> {
        self.inline(field).map(u8::from_le_bytes)
    }

    /// A number of 32 bits.
    pub fn u32(&self, field: usize) -> Result<u32> {
        self.inline(field).map(u32::from_le_bytes)
    }

    /// A number of 64 bits.
    pub fn u64(&self, field: usize) -> Result<u64> {
        self.inline(field).map(u64::from_le_bytes)
    }

    /// A table in this one. If it is absent, so are all its fields.
    pub fn table(&self, field: usize) -> Result<Self> {
        self.field(field)
            .map_or(Ok(Self { offsets: &[], ..*self }), |pointer| Self::behind(self.data, pointer))
    }

    /// Where in the buffer a vector of `size`-byte elements lies. They are not read.
    pub fn extent(&self, field: usize, size: usize) -> Result<Range<usize>> {
        let Some(pointer) = self.field(field) else { return Ok(0..0) };
        let position = follow(self.data, pointer)?;
        let count = u32::from_le_bytes(array(self.data, position)?) as usize;
        let start = position + 4;
        let end = count.checked_mul(size).and_then(|length| length.checked_add(start));
        Ok(start..end.filter(|&end| end <= self.data.len()).ok_or_else(|| outside(position))?)
    }

    /// A string or a vector of bytes.
    pub fn bytes(&self, field: usize) -> Result<&'a [u8]> {
        Ok(&self.data[self.extent(field, 1)?])
    }

    /// A vector of structs or numbers of `N` bytes each.
    pub fn structs<const N: usize>(&self, field: usize) -> Result<&'a [[u8; N]]> {
        Ok(self.data[self.extent(field, N)?].as_chunks().0)
    }

    /// A vector of tables.
    pub fn tables(
        &self,
        field: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        let (data, extent) = (self.data, self.extent(field, 4)?);
        Ok(extent.step_by(4).map(move |pointer| Self::behind(data, pointer)))
    }

    /// One element of a vector of tables, or `None` past its end.
    pub fn table_at(&self, field: usize, index: usize) -> Result<Option<Self>> {
        let pointer = self.extent(field, 4)?.step_by(4).nth(index);
        pointer.map(|pointer| Self::behind(self.data, pointer)).transpose()
    }
}

/// The little-endian number at `offset` in a struct.
pub fn u32_in<const N: usize>(bytes: &[u8; N], offset: usize) -> u32 {
    u32::from_le_bytes(bytes[offset..].as_chunks().0[0])
}

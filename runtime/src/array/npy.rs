//! NumPy's `.npy` format: versions 1 to 3, either byte order, C or Fortran order.
//!
//! The header is a Python literal with three keys. It is read here without a general parser, so
//! that nesting in a damaged file costs nothing.

use std::io::{Read, Write};

use halvik_base::{Result, bail, ensure, error};
use halvik_hal::{ElementKind, ElementType};

use super::{Array, dense_size, type_name, zeroed};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Several times what a header of the greatest rank takes.
const MOST_HEADER_BYTES: u64 = 1 << 16;

const DTYPES: [(&str, ElementType); 14] = [
    ("b1", ElementType::BOOL),
    ("i1", ElementType::I8),
    ("i2", ElementType::I16),
    ("i4", ElementType::I32),
    ("i8", ElementType::I64),
    ("u1", ElementType::UI8),
    ("u2", ElementType::UI16),
    ("u4", ElementType::UI32),
    ("u8", ElementType::UI64),
    ("f2", ElementType::F16),
    ("f4", ElementType::F32),
    ("f8", ElementType::F64),
    ("c8", ElementType::COMPLEX64),
    ("c16", ElementType::COMPLEX128),
];

impl Array {
    /// Reads one array, and nothing after it, so that several can follow each other in a file.
    pub fn read_npy(mut reader: impl Read) -> Result<Self> {
        let header = read_header(&mut reader)?;
        let malformed = || error!(InvalidArgument, "the .npy header is malformed: {header:?}");
        let descr = field(&header, "descr").ok_or_else(malformed)?;
        let (element_type, big_endian) = parse_dtype(descr)?;
        let shape = field(&header, "shape").and_then(parse_shape).ok_or_else(malformed)?;
        let fortran = field(&header, "fortran_order").and_then(parse_bool).ok_or_else(malformed)?;

        let what = format!("its {} array", type_name(&shape, element_type));
        let mut bytes = take(&mut reader, dense_size(&shape, element_type)?, &what)?;
        let width = element_type.bits() as usize / 8;
        if big_endian {
            let parts = if element_type.kind() == ElementKind::Complex { 2 } else { 1 };
            bytes.chunks_exact_mut(width / parts).for_each(<[u8]>::reverse);
        }
        if fortran && !bytes.is_empty() {
            bytes = from_fortran_order(&bytes, &shape, width)?;
        }
        Self::from_bytes(&shape, element_type, bytes)
    }

    /// Writes it. Types that NumPy lacks, such as bf16, are written as raw bytes (`V2`), which is
    /// also how NumPy saves them.
    pub fn write_npy(&self, mut writer: impl Write) -> Result<()> {
        let bits = self.element_type.bits();
        ensure!(
            bits.is_multiple_of(8),
            InvalidArgument,
            "a .npy file can't hold {} elements, which aren't whole bytes; write a raw .bin file",
            self.element_type
        );
        let signed = |it: ElementType| it.kind() == ElementKind::Signless && it.bits() == bits;
        let dtype = DTYPES.iter().find(|&&(_, it)| {
            it == self.element_type || self.element_type.kind() == ElementKind::Signed && signed(it)
        });
        let dtype = dtype.map_or(format!("V{}", bits / 8), |(name, _)| (*name).to_owned());
        let order = if bits == 8 || dtype.starts_with('V') { '|' } else { '<' };
        let dims: String = self.shape.iter().map(|dim| format!("{dim}, ")).collect();
        let dims = dims.trim_end();
        let header =
            format!("{{'descr': '{order}{dtype}', 'fortran_order': False, 'shape': ({dims}), }}");
        // The elements start at a multiple of 64, after ten bytes of preamble and a line's end.
        let length = (10 + header.len() + 1).next_multiple_of(64) - 10;
        let header = format!("{header:0$}\n", length - 1);
        for part in [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes(), &self.bytes]
        {
            writer.write_all(part)?;
        }
        Ok(())
    }
}

/// Reads exactly `length` bytes. Memory grows with what the file has, not with what it claims.
fn take(reader: &mut impl Read, length: u64, what: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let found = reader.take(length).read_to_end(&mut bytes)?;
    ensure!(
        found as u64 == length,
        DataLoss,
        "the .npy file is cut off: {what} takes {length} bytes, but only {found} are there"
    );
    Ok(bytes)
}

fn read_header(reader: &mut impl Read) -> Result<String> {
    let mut start = Vec::new();
    reader.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    if start != MAGIC {
        let found = match start[..] {
            [] => "no more data".to_owned(),
            [b'P', b'K', ..] => "a zip archive, such as an .npz".to_owned(),
            _ => format!("data that starts with \"{}\"", start.escape_ascii()),
        };
        bail!(InvalidArgument, "expected a NumPy .npy array, found {found}");
    }
    let width = match take(reader, 2, "its version")?[..] {
        [1, _] => 2,
        [2 | 3, _] => 4,
        ref version => bail!(Unimplemented, "the .npy version is {version:?}; expected 1, 2 or 3"),
    };
    let length = take(reader, width, "its header's length")?;
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    ensure!(
        length <= MOST_HEADER_BYTES,
        InvalidArgument,
        "the .npy header has {length} bytes; the limit is {MOST_HEADER_BYTES}"
    );
    Ok(String::from_utf8_lossy(&take(reader, length, "its header")?).trim().replace('"', "'"))
}

/// The header from the value of `key` on.
fn field<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = header.split_once(&format!("'{key}'"))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

fn parse_bool(text: &str) -> Option<bool> {
    match text.split([',', '}']).next()?.trim_end() {
        "True" => Some(true),
        "False" => Some(false),
        _ => None,
    }
}

fn parse_shape(text: &str) -> Option<Vec<u64>> {
    let (dims, _) = text.strip_prefix('(')?.split_once(')')?;
    let dims = dims.split(',').map(str::trim).filter(|dim| !dim.is_empty());
    // Python 2 wrote `3L`.
    dims.map(|dim| dim.trim_end_matches('L').parse().ok()).collect()
}

/// The element type, and whether it is big-endian.
fn parse_dtype(text: &str) -> Result<(ElementType, bool)> {
    let Some((descr, _)) = text.strip_prefix('\'').and_then(|it| it.split_once('\'')) else {
        bail!(InvalidArgument, "the .npy array holds records; expected plain numbers")
    };
    let name = descr.trim_start_matches(['<', '>', '|', '=']);
    let name = if name == "?" { "b1" } else { name };
    if let Some(&(_, element_type)) = DTYPES.iter().find(|(known, _)| *known == name) {
        return Ok((element_type, descr.starts_with('>')));
    }
    // NumPy's extension types, such as bfloat16 and the float8s, are saved without their names.
    let opaque = name.strip_prefix('V').or((name == "f1").then_some("1"));
    match opaque.and_then(|bytes| bytes.parse::<u32>().ok()) {
        Some(bytes @ 1..=16) => Ok((ElementType::from_code(bytes * 8), false)),
        _ => bail!(
            InvalidArgument,
            "the .npy array's dtype is {descr:?}; expected booleans, integers, floats or complex numbers"
        ),
    }
}

fn from_fortran_order(bytes: &[u8], shape: &[u64], width: usize) -> Result<Vec<u8>> {
    let dims = || shape.iter().map(|&dim| dim as usize);
    let mut result = zeroed(bytes.len() as u64)?;
    for (index, element) in result.chunks_exact_mut(width).enumerate() {
        // Peeling the row-major index from its last dimension builds the column-major one.
        let (_, source) =
            dims().rev().fold((index, 0), |(rest, at), dim| (rest / dim, at * dim + rest % dim));
        element.copy_from_slice(&bytes[source * width..][..width]);
    }
    Ok(result)
}

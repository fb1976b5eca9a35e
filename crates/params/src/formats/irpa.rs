//! Reads and writes IRPA 0.0, IREE's parameter archive.
//!
//! A header points to three segments: a table of records, the names and metadata, and the data. It
//! may also point to a further header. Numbers are little-endian and packed.

use std::borrow::Cow;
use std::io::Write;

use halvik_base::{Result, bail, ensure, error};

use super::cursor::Cursor;
use crate::{Entry, FileHandle, Storage, limits};

const MAGIC: &[u8] = b"IRPA";
const HEADER_SIZE: u64 = 88;

const SKIP: u32 = 0;
const SPLAT: u32 = 1;
const DATA: u32 = 2;
const EXTERNAL: u32 = 3;

/// The part that every record begins with, and the whole of the two kinds that we read.
const COMMON_SIZE: u64 = 60;
const SPLAT_SIZE: u64 = COMMON_SIZE + 25;
const DATA_SIZE: u64 = COMMON_SIZE + 16;

const RECORD_ALIGNMENT: u64 = 16;
const DATA_ALIGNMENT: u64 = 64;
const FILE_ALIGNMENT: u64 = 4096;

#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    length: u64,
}

impl Extent {
    /// Reads an extent that is relative to this one, and must lie inside it.
    fn part(self, cursor: &mut Cursor<'_>, what: &str) -> Result<Self> {
        let (offset, length) = (cursor.u64()?, cursor.u64()?);
        if length == 0 {
            return Ok(Self { offset: self.offset + offset.min(self.length), length });
        }
        ensure!(
            offset.checked_add(length).is_some_and(|end| end <= self.length),
            OutOfRange,
            "{what} has {length} bytes at offset {offset}, past the end of the {} that there are; \
             the file may be cut off or damaged",
            self.length
        );
        Ok(Self { offset: self.offset + offset, length })
    }
}

struct Reader<'a> {
    file: &'a FileHandle,
    table: Cursor<'a>,
    text: Cursor<'a>,
    /// How many more bytes of records, names and metadata may be read. They can overlap, so without
    /// this a small file could cost its size squared.
    allowance: u64,
    /// The records of all archives so far, and at least one for each further archive.
    records: u64,
    entries: Vec<Entry>,
}

pub(super) fn read(file: &FileHandle) -> Result<Vec<Entry>> {
    let (table, text) = (Cursor::new(file), Cursor::new(file));
    let allowance = file.len().saturating_add(16 << 20);
    let mut reader = Reader { file, table, text, allowance, records: 0, entries: Vec::new() };
    let mut next = Some(0);
    while let Some(base) = next {
        next = reader.archive(base)?;
    }
    Ok(reader.entries)
}

impl Reader<'_> {
    /// Reads the archive whose header is at `base`, and returns where the next is.
    fn archive(&mut self, base: u64) -> Result<Option<u64>> {
        let header = self.table.at(base);
        ensure!(header.take(4)? == MAGIC, InvalidArgument, "no IRPA header at offset {base}");
        let (major, minor) = (header.number(2)?, header.number(2)?);
        ensure!(
            (major, minor) == (0, 0),
            Unimplemented,
            "it is IRPA {major}.{minor}, but only 0.0 can be read"
        );
        let (size, next, _flags) = (header.u64()?, header.u64()?, header.u64()?);
        ensure!(
            size == HEADER_SIZE,
            InvalidArgument,
            "its header has {size} bytes, not {HEADER_SIZE}"
        );
        let count = header.u64()?;
        self.records = self.records.saturating_add(count.max((base > 0).into()));
        limits::check(self.records, limits::ENTRIES, "entries")?;
        let rest = Extent { offset: base, length: self.file.len() - base };
        let table = rest.part(header, "the entry table")?;
        let text = rest.part(header, "the metadata segment")?;
        let data = rest.part(header, "the data segment")?;

        let mut used = 0;
        for number in 0..count {
            let (start, room) = (table.offset + used, table.length.saturating_sub(used));
            let size = self.record(start, room, text, data);
            let size = size.map_err(|it| it.context(format_args!("entry {number} of {count}")))?;
            used += size.next_multiple_of(RECORD_ALIGNMENT);
        }
        // Links only lead forward, so the chain ends.
        Ok((next != 0).then(|| base.saturating_add(next)))
    }

    /// Reads the record at `start`, and returns its size, which is at most `room`.
    fn record(&mut self, start: u64, room: u64, text: Extent, data: Extent) -> Result<u64> {
        ensure!(room >= COMMON_SIZE, OutOfRange, "the entry table ends before it");
        let record = self.table.at(start);
        let (size, kind, _flags) = (record.u64()?, record.u32()?, record.u64()?);
        let least = match kind {
            SPLAT => SPLAT_SIZE,
            DATA => DATA_SIZE,
            _ => COMMON_SIZE,
        };
        ensure!(
            (least..=room).contains(&size),
            OutOfRange,
            "its record has {size} bytes, but needs {least} and has room for {room}"
        );
        self.spend(COMMON_SIZE)?;
        if kind == SKIP {
            return Ok(size);
        }
        let name = text.part(&mut self.table, "its name")?;
        let metadata = text.part(&mut self.table, "its metadata")?;
        self.spend(name.length + metadata.length)?;

        let record = &mut self.table;
        let _alignment = record.u64()?;
        let key = self.text.at(name.offset).name(name.length)?;
        let entry = match kind {
            DATA => {
                let Extent { offset, length } = data.part(record, "its data")?;
                Entry::from_handle(key, self.file, offset, length)?
            }
            SPLAT => {
                let (length, tail) = (record.u64()?, record.take(17)?);
                let Some(pattern) = tail[..16].get(..tail[16].into()) else {
                    bail!(InvalidArgument, "its pattern has {} bytes; the most is 16", tail[16])
                };
                Entry::stored_splat(key, pattern, length)
            }
            EXTERNAL => Entry::unreadable(
                key,
                error!(Unimplemented, "its data is in an external file, which isn't supported"),
            ),
            _ => Entry::unreadable(
                key,
                error!(Unimplemented, "its IRPA entry type, {kind}, is unknown"),
            ),
        };
        self.entries
            .push(entry.with_metadata(self.text.at(metadata.offset).take(metadata.length)?));
        Ok(size)
    }

    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(|| {
            error!(InvalidArgument, "the entries' names and metadata add up to more than the file")
        })?;
        Ok(())
    }
}

pub(crate) fn write(
    entries: &[Entry],
    out: &mut impl Write,
    progress: &mut impl FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let (head, total) = lay_out(entries)?;
    let mut written = 0;
    // Writes zeros up to a multiple of `alignment`, and then `bytes`.
    let mut put = |alignment: u64, bytes: &[u8]| {
        let padding = u64::next_multiple_of(written, alignment) - written;
        out.write_all(&[0; FILE_ALIGNMENT as usize][..padding as usize])?;
        out.write_all(bytes)?;
        written += padding + bytes.len() as u64;
        progress(written, total)
    };
    put(1, &head)?;
    for entry in entries {
        if let Storage::File { .. } = entry.storage()? {
            put(DATA_ALIGNMENT, &[])?;
            entry.read_in_pieces(|piece| put(1, piece))?;
        }
    }
    put(FILE_ALIGNMENT, &[])
}

/// Everything that comes before the data, and the size of the whole file.
fn lay_out(entries: &[Entry]) -> Result<(Vec<u8>, u64)> {
    // An archive that couldn't be opened again is not written.
    limits::check(entries.len() as u64, limits::ENTRIES, "entries")?;
    let (mut table, mut text, mut data_size) = (Vec::new(), Vec::new(), None::<u64>);
    for entry in entries {
        let metadata = match entry.metadata() {
            [] => entry.tensor().map(|it| it.to_metadata()).unwrap_or_default().into(),
            given => Cow::Borrowed(given),
        };
        let [name, metadata] = [entry.key().as_bytes(), &metadata].map(|bytes| {
            text.extend_from_slice(bytes);
            [(text.len() - bytes.len()) as u64, bytes.len() as u64]
        });
        limits::check(name[1], limits::NAME_BYTES, "bytes in a name")?;
        limits::check(text.len() as u64, limits::TABLE_BYTES, "bytes of names and metadata")?;
        let metadata = if metadata[1] == 0 { [0, 0] } else { metadata };
        let storage = entry.storage()?;
        let (size, kind, alignment) = match storage {
            Storage::File { .. } => (DATA_SIZE, DATA, DATA_ALIGNMENT),
            Storage::Splat(_) => (SPLAT_SIZE, SPLAT, 0),
        };
        table.resize(table.len().next_multiple_of(RECORD_ALIGNMENT as usize), 0);
        append(&mut table, &[size]);
        table.extend(kind.to_le_bytes());
        append(&mut table, &[0, name[0], name[1], metadata[0], metadata[1], alignment]);
        match storage {
            Storage::File { .. } => {
                let offset = data_size.unwrap_or(0).next_multiple_of(DATA_ALIGNMENT);
                let end = offset.checked_add(entry.len()).filter(|&end| end < 1 << 62);
                data_size =
                    Some(end.ok_or_else(|| error!(OutOfRange, "the archive is too large"))?);
                append(&mut table, &[offset, entry.len()]);
            }
            Storage::Splat(pattern) => {
                append(&mut table, &[entry.len()]);
                table.extend(pattern.iter().chain(&[0; 16]).take(16));
                table.push(pattern.len() as u8);
            }
        }
    }

    let (table_size, text_size) = (table.len() as u64, text.len() as u64);
    let table_at = HEADER_SIZE.next_multiple_of(RECORD_ALIGNMENT);
    let text_at = table_at + table_size;
    let data_at = (text_at + text_size).next_multiple_of(data_size.map_or(1, |_| DATA_ALIGNMENT));
    let data_size = data_size.unwrap_or(0);
    let mut head = [MAGIC, &[0; 4]].concat();
    append(&mut head, &[HEADER_SIZE, 0, 0, entries.len() as u64]);
    append(&mut head, &[table_at, table_size, text_at, text_size, data_at, data_size]);
    head.resize(table_at as usize, 0);
    head.append(&mut table);
    head.append(&mut text);
    Ok((head, (data_at + data_size).next_multiple_of(FILE_ALIGNMENT)))
}

fn append(bytes: &mut Vec<u8>, numbers: &[u64]) {
    numbers.iter().for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()));
}

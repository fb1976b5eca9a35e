//! NumPy's `.npz` format: a zip archive of `.npy` files, stored or deflated.

use std::cell::RefCell;
use std::io::{self, BufWriter, Cursor, Read, Seek, Write};

use flate2::read::DeflateDecoder;
use halvik_base::{Error, Result, bail, ensure, error};
use rawzip::{
    CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipArchiveWriter, ZipLocator,
};

use super::Array;

/// An `.npz` archive, whose arrays are read only when they are asked for.
pub struct NpzReader<R> {
    archive: ZipArchive<Seeking<R>>,
    members: Vec<Member>,
}

struct Seeking<R>(RefCell<R>);

impl<R: Read + Seek> ReaderAt for Seeking<R> {
    fn read_at(&self, target: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut source = self.0.borrow_mut();
        source.seek(io::SeekFrom::Start(offset)).and_then(|_| source.read(target))
    }
}

struct Member {
    path: String,
    place: ZipArchiveEntryWayfinder,
    compression: CompressionMethod,
}

impl<R: Read + Seek> NpzReader<R> {
    /// Reads the archive's table.
    pub fn new(mut source: R) -> Result<Self> {
        let (length, mut stored) = (source.seek(io::SeekFrom::End(0))?, 0_u64);
        let mut scratch = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive =
            ZipLocator::new().locate_in_reader(Seeking(source.into()), &mut scratch, length);
        let archive = archive.map_err(|(_, cause)| damaged(cause))?;
        let (mut records, mut members) = (archive.entries(&mut scratch), Vec::new());
        while let Some(record) = records.next_entry().map_err(damaged)? {
            let path = String::from_utf8_lossy(record.file_path().as_bytes()).into_owned();
            // An archive that was made from a folder has these beside its files.
            if record.is_dir() || path.starts_with("__MACOSX/") {
                continue;
            }
            // Entries that overlap could make a small file fill all memory.
            stored = stored.saturating_add(record.compressed_size_hint());
            ensure!(stored <= length, DataLoss, "the .npz archive's entries overlap");
            let (place, compression) = (record.wayfinder(), record.compression_method());
            members.push(Member { path, place, compression });
        }
        Ok(Self { archive, members })
    }

    /// The names of its arrays, in their order. A name is any text, so escape it before printing it
    /// or making a path of it.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.members.iter().map(|it| it.path.strip_suffix(".npy").unwrap_or(&it.path))
    }

    /// The array at this position.
    pub fn read(&self, index: usize) -> Result<Array> {
        let Some(Member { path, place, compression }) = self.members.get(index) else {
            bail!(OutOfRange, "there is no array {index}: the archive has {}", self.members.len())
        };
        let entry = self.archive.get_entry(*place).map_err(damaged)?;
        let array = match *compression {
            CompressionMethod::STORE => read_entry(entry.verifying_reader(entry.reader())),
            CompressionMethod::DEFLATE => {
                read_entry(entry.verifying_reader(DeflateDecoder::new(entry.reader())))
            }
            other => bail!(Unimplemented, "{path:?} is compressed with {other}; expected deflate"),
        };
        array.map_err(|error| error.context(format_args!("{path:?}")))
    }
}

impl Array {
    /// Reads all the arrays of an `.npz` archive, with their [names](NpzReader::names).
    pub fn read_npz(bytes: &[u8]) -> Result<Vec<(String, Self)>> {
        let archive = NpzReader::new(Cursor::new(bytes))?;
        let named = |(index, name): (_, &str)| Ok((name.to_owned(), archive.read(index)?));
        archive.names().enumerate().map(named).collect()
    }

    /// Writes named arrays as an `.npz` archive, without compression.
    pub fn write_npz<'a>(
        arrays: impl IntoIterator<Item = (&'a str, &'a Self)>,
        writer: impl Write,
    ) -> Result<()> {
        let mut archive = ZipArchiveWriter::new(BufWriter::new(writer));
        for (name, array) in arrays {
            let path = format!("{name}.npy");
            let (mut entry, config) = archive.new_file(&path).start().map_err(unwritable)?;
            let mut counted = config.wrap(&mut entry);
            array.write_npy(&mut counted)?;
            let (_, descriptor) = counted.finish().map_err(unwritable)?;
            entry.finish(descriptor).map_err(unwritable)?;
        }
        Ok(archive.finish().map_err(unwritable)?.flush()?)
    }
}

fn read_entry(mut reader: impl Read) -> Result<Array> {
    let array = Array::read_npy(&mut reader)?;
    // The checksum is tested at the end.
    let extra = io::copy(&mut reader.take(1), &mut io::sink())?;
    ensure!(extra == 0, DataLoss, "there is more data after its array");
    Ok(array)
}

fn damaged(cause: rawzip::Error) -> Error {
    error!(DataLoss, "the .npz archive is damaged or cut off: {cause}")
}

fn unwritable(cause: rawzip::Error) -> Error {
    io::Error::other(cause).into()
}

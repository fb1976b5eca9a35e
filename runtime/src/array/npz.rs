//! NumPy's `.npz` format: a zip archive of `.npy` files, stored or deflated.

use std::io::{self, BufWriter, Read, Write};

use flate2::bufread::DeflateDecoder;
use halvik_status::{Error, Result, bail, ensure, error};
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};

use super::Array;

impl Array {
    /// Reads the arrays of an `.npz` archive, in their order there. A name is any text, so escape
    /// it before printing it or making a path of it.
    pub fn read_npz(bytes: &[u8]) -> Result<Vec<(String, Self)>> {
        let archive = ZipArchive::from_slice(bytes).map_err(damaged)?;
        let (mut records, mut arrays, mut stored) = (archive.entries(), Vec::new(), 0);
        while let Some(record) = records.next_entry().map_err(damaged)? {
            let path = String::from_utf8_lossy(record.file_path().as_bytes()).into_owned();
            // An archive that was made from a folder has these beside its files.
            if record.is_dir() || path.starts_with("__MACOSX/") {
                continue;
            }
            let entry = archive.get_entry(record.wayfinder()).map_err(damaged)?;
            // Entries that overlap could make a small file fill all memory.
            stored += entry.data().len();
            ensure!(stored <= bytes.len(), DataLoss, "the .npz archive's entries overlap");
            let array = match record.compression_method() {
                CompressionMethod::STORE => read_entry(entry.verifying_reader(entry.data())),
                CompressionMethod::DEFLATE => {
                    read_entry(entry.verifying_reader(DeflateDecoder::new(entry.data())))
                }
                other => {
                    bail!(Unimplemented, "{path:?} is compressed with {other}; expected deflate")
                }
            };
            let name = path.strip_suffix(".npy").unwrap_or(&path).to_owned();
            arrays.push((name, array.map_err(|error| error.context(format_args!("{path:?}")))?));
        }
        Ok(arrays)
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

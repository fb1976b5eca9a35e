//! `halvik params extract`. A key is any text, so a file's name is made from it and never is it.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use halvik::parameters::Entry;
use halvik::{Error, Result};
use halvik_base::Replacement;
use serde_json::json;

use super::{Files, Progress, find};
use crate::print::{self, Format};

#[derive(Args)]
#[command(after_help = "Example:
  halvik params extract model.gguf --key=output.weight --output=weights")]
pub struct Flags {
    #[command(flatten)]
    files: Files,
    /// The folder to write KEY.bin files in; it is made if need be
    #[arg(long, short, value_name = "FOLDER")]
    output: PathBuf,
    /// A parameter to write [repeatable; default: all]
    #[arg(long, value_name = "KEY")]
    key: Vec<String>,
    /// How to list the files; JSON gives each one's key
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(flags: &Flags) -> Result<()> {
    let (index, folder) = (flags.files.open()?, &flags.output);
    let entries: Vec<_> = match &flags.key[..] {
        [] => index.entries().iter().collect(),
        keys => keys.iter().map(|key| find(&index, key)).collect::<Result<_>>()?,
    };
    entries.iter().try_for_each(|entry| entry.storage().map(drop))?;
    fs::create_dir_all(folder).map_err(|it| Error::from(it).context(folder.display()))?;

    let total = entries.iter().map(|entry| entry.len()).fold(0, u64::saturating_add);
    let (progress, mut done, mut taken) = (Progress::new(), 0, HashSet::new());
    let mut records = Vec::new();
    for (number, entry) in entries.into_iter().enumerate() {
        let mut name = file_name(entry.key());
        // Some file systems take names that differ only in case for the same.
        if name.len() > LONGEST || !taken.insert(name.to_ascii_lowercase()) {
            name = format!("{name:.LONGEST$}~{number}");
        }
        let path = folder.join(name + ".bin");
        write(entry, &path, |bytes| {
            done += bytes;
            progress.set(done, total);
        })
        .map_err(|error| error.context(format_args!("can't write {}", path.display())))?;
        match flags.format {
            Format::Text => progress.0.suspend(|| print::line(path.display()))?,
            Format::Json => {
                records.push(json!({"key": entry.key(), "file": path.to_string_lossy()}))
            }
        }
    }
    drop(progress);
    match flags.format {
        Format::Text => Ok(()),
        Format::Json => print::json(&json!({"parameters": records})),
    }
}

/// File systems allow 255 bytes, and the ending needs some.
const LONGEST: usize = 200;

/// The key with all but letters, digits and `._-` percent-encoded.
fn file_name(key: &str) -> String {
    let stem = key.split('.').next().unwrap_or_default().to_ascii_uppercase();
    // Names that are devices on Windows, hidden files, or flags to the next command.
    let is_special = key.starts_with(['.', '-'])
        || matches!(stem.as_bytes(), b"CON" | b"PRN" | b"AUX" | b"NUL")
        || matches!(
            stem.as_bytes(),
            [b'C', b'O', b'M', b'0'..=b'9'] | [b'L', b'P', b'T', b'0'..=b'9']
        );
    let encode = |(at, byte): (usize, u8)| {
        let is_plain = byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        match is_plain && !(at == 0 && is_special) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        }
    };
    if key.is_empty() { "%".into() } else { key.bytes().enumerate().map(encode).collect() }
}

/// The file is renamed into place, so it is whole, and a link there is replaced and not followed.
fn write(entry: &Entry, path: &Path, mut wrote: impl FnMut(u64)) -> Result<()> {
    let new = Replacement::of_name(path)?;
    let mut write = |piece: &[u8]| new.file().write_all(piece).map(|()| wrote(piece.len() as u64));
    entry.read_in_pieces(|piece| Ok(write(piece)?))?;
    Ok(new.commit()?)
}

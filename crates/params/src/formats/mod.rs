//! Tells a file's format by its first bytes, and follows a sharded model to its other files.

mod cursor;
mod gguf;
pub(crate) mod irpa;
mod json;
mod safetensors;

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};

use halvik_base::{Result, bail, ensure};
use os_str_bytes::OsStrBytesExt;

use crate::handle::printable;
use crate::{Entry, FileHandle, Mode, limits};
use gguf::Split;

/// What one file holds.
pub(crate) enum Contents {
    Whole(Vec<Entry>),
    /// One part of a split GGUF.
    Split(Vec<Entry>, Split),
    /// For each key, the name of the file that has it.
    ShardMap(BTreeMap<String, String>),
}

/// One file of a model.
pub(crate) struct Part {
    pub(crate) path: PathBuf,
    pub(crate) name: String,
    pub(crate) entries: Vec<Entry>,
}

impl Part {
    fn new(path: PathBuf, entries: Vec<Entry>) -> Self {
        Self { name: printable(&path), path, entries }
    }
}

pub(crate) fn read(file: &FileHandle) -> Result<Contents> {
    let read = || {
        // JSON may begin with blank lines.
        let mut head = vec![0; file.len().min(1024) as usize];
        file.read(0, &mut head)?;
        let is_json = |text: &[u8]| text.trim_ascii_start().starts_with(b"{");
        match &head[..] {
            [b'I', b'R', b'P', b'A', ..] => irpa::read(file).map(Contents::Whole),
            [b'G', b'G', b'U', b'F', ..] => gguf::read(file),
            // A length and then JSON. Text has no zeros, so this is never a shard map.
            [_, _, _, _, _, _, 0, 0, rest @ ..] if is_json(rest) => {
                safetensors::read(file).map(Contents::Whole)
            }
            text if is_json(encoding_rs::UTF_8.decode(text).0.as_bytes()) => {
                safetensors::read_shard_map(file).map(Contents::ShardMap)
            }
            _ => bail!(
                InvalidArgument,
                "expected an IRPA, GGUF or safetensors file, but {}",
                describe(&head)
            ),
        }
    };
    read().map_err(|error| error.context(file.name()))
}

fn describe(head: &[u8]) -> String {
    match head {
        [] => "it is empty".into(),
        _ if head.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; fetch the real file with `git lfs pull`".into()
        }
        [b'P', b'K', 3, 4, ..] => {
            "it is a zip archive, as PyTorch checkpoints, .npz files and compiled modules are"
                .into()
        }
        _ => format!("it begins with \"{}\"", head[..head.len().min(12)].escape_ascii()),
    }
}

/// The file at `path`, or every file of its set.
pub(crate) fn read_path(path: &Path, mode: Mode) -> Result<Vec<Part>> {
    let parts = match read(&FileHandle::open(path, mode)?)? {
        Contents::Whole(entries) => Ok(vec![Part::new(path.to_owned(), entries)]),
        Contents::Split(entries, split) => read_split(path, entries, split, mode),
        Contents::ShardMap(map) => read_shards(path, &map, mode),
    };
    parts.map_err(|error| error.context(printable(path)))
}

fn read_split(path: &Path, mut own: Vec<Entry>, split: Split, mode: Mode) -> Result<Vec<Part>> {
    let Split { number: given, count, tensors } = split;
    let ending = |number: u64| format!("-{:05}-of-{count:05}.gguf", number + 1);
    let name = path.file_name().unwrap_or_default();
    let end = name.as_encoded_bytes();
    let end = str::from_utf8(&end[end.len().saturating_sub(ending(given).len())..]).ok();
    let end = end.filter(|it| it.eq_ignore_ascii_case(&ending(given)));
    let Some((stem, end)) = end.and_then(|end| Some((name.strip_suffix(end)?, end))) else {
        bail!(
            InvalidArgument,
            "it is part {} of {count}, and the others can only be found if its name ends in {}",
            given + 1,
            ending(given)
        )
    };
    // The other parts' names are in this one's case.
    let rest = &end[end.len() - ending(0).trim_start_matches("-00001").len()..];
    let (mut parts, mut found) = (Vec::new(), 0);
    for number in 0..count {
        let mut name = stem.to_owned();
        name.push(format!("-{:05}{rest}", number + 1));
        let path = path.with_file_name(name);
        let entries = if number == given {
            std::mem::take(&mut own)
        } else {
            match read(&FileHandle::open(&path, mode)?)? {
                Contents::Split(entries, it) if (it.number, it.count) == (number, count) => entries,
                _ => bail!(
                    InvalidArgument,
                    "{} is not part {} of {count} of a split GGUF",
                    printable(&path),
                    number + 1
                ),
            }
        };
        found += entries.len() as u64;
        limits::check(found, limits::ENTRIES, "tensors in its parts")?;
        parts.push(Part::new(path, entries));
    }
    let expected = tensors.unwrap_or(found);
    ensure!(
        found == expected,
        DataLoss,
        "its parts should have {expected} tensors, but have {found}"
    );
    Ok(parts)
}

fn read_shards(path: &Path, map: &BTreeMap<String, String>, mode: Mode) -> Result<Vec<Part>> {
    let mut homes: Vec<_> = map.iter().map(|(key, shard)| (shard.as_str(), key.as_str())).collect();
    homes.sort_unstable();
    // Two names can lead to one file, so the index alone doesn't bound the work.
    let mut found = 0;
    let read_shard = |keys: &[(&str, &str)]| {
        let shard = keys[0].0;
        // Only the name is judged. Links in the folder are the user's own, and the Hugging Face
        // cache is made of them.
        let is_inside = |step| matches!(step, Component::Normal(_) | Component::CurDir);
        ensure!(
            Path::new(shard).components().all(is_inside),
            PermissionDenied,
            "the shard {shard:?} is outside its folder"
        );
        let path = path.with_file_name(shard);
        let Contents::Whole(mut entries) = read(&FileHandle::open(&path, mode)?)? else {
            bail!(InvalidArgument, "the shard {shard:?} is itself sharded")
        };
        found += entries.len() as u64;
        limits::check(found, limits::ENTRIES, "tensors in its shards")?;
        let held: HashSet<_> = entries.iter().map(Entry::key).collect();
        if let Some((_, key)) = keys.iter().find(|(_, key)| !held.contains(key)) {
            bail!(NotFound, "it puts {key:?} in {shard:?}, which has no such tensor");
        }
        entries.retain(|entry| map.get(entry.key()).is_none_or(|home| home == shard));
        Ok(Part::new(path, entries))
    };
    homes.chunk_by(|a, b| a.0 == b.0).map(read_shard).collect()
}

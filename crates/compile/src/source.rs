//! The file that is compiled: its kind, and digests of its content.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use halvik_base::{Result, bail, error, parallel, positional};
use halvik_vm::{Module, sniff};
use twox_hash::XxHash3_128;

use crate::progress::Progress;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Onnx,
    Mlir,
    /// The versioned StableHLO that JAX hands to a PJRT plugin.
    Pjrt,
}

impl Kind {
    fn of(head: &[u8]) -> Option<Self> {
        sniff::SourceKind::of(head).map(|it| match it {
            sniff::SourceKind::Onnx => Self::Onnx,
            sniff::SourceKind::Mlir => Self::Mlir,
        })
    }

    /// What the Python package calls it.
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The digest of each of the other files that a model is made of, by its path from the model's.
pub(crate) type Digests = BTreeMap<String, String>;

pub(crate) struct Source {
    /// Absolute, but through the same links, since its other files are beside the link.
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
}

/// Whether a file is a model to compile, and not a module or anything else.
pub fn is_source(path: &Path) -> bool {
    kind_of(path).is_ok_and(|it| it.is_some())
}

fn head(path: &Path) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path)?.take(4096).read_to_end(&mut head).map(|_| head)
}

fn kind_of(path: &Path) -> io::Result<Option<Kind>> {
    // Reading from a pipe would take its start away from whoever reads it next.
    if !fs::metadata(path)?.is_file() {
        return Ok(None);
    }
    let head = head(path)?;
    let is_named = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mlir"));
    let text = encoding_rs::UTF_8.decode(&head).0;
    let is_text = !text.contains('\0') && !text.is_empty();
    let as_text = || Kind::of(text.as_bytes()).filter(|it| *it == Kind::Mlir);
    Ok(Kind::of(&head).or_else(as_text).or((is_named && is_text).then_some(Kind::Mlir)))
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        match kind_of(path) {
            Ok(Some(kind)) => Ok(Self { path: std::path::absolute(path)?, kind }),
            Ok(None) if Module::map(path).is_ok() => {
                bail!(InvalidArgument, "it is a module that is compiled already")
            }
            Ok(None) if !path.is_file() => bail!(InvalidArgument, "it is not a file"),
            Ok(None) => {
                let found = sniff::describe(&head(path)?, &path.to_string_lossy());
                bail!(InvalidArgument, "expected an ONNX model or MLIR, found {found}")
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(error!(NotFound, "there is no such file"))
            }
            Err(cause) => Err(cause.into()),
        }
    }

    pub(crate) fn digests_of(&self, files: &[String], progress: &mut Progress) -> Result<Digests> {
        let of =
            |name: &String| Ok((name.clone(), digest(&self.path.with_file_name(name), progress)?));
        files.iter().map(of).collect()
    }

    /// The file for the compiler's parser, which takes only UTF-8 with no byte-order mark.
    pub(crate) fn for_parser(&self, folder: &Path) -> Result<PathBuf> {
        if self.kind != Kind::Mlir || encoding_rs::Encoding::for_bom(&head(&self.path)?).is_none() {
            return Ok(self.path.clone());
        }
        let copy = folder.join("source.mlir");
        fs::write(&copy, &*encoding_rs::UTF_8.decode(&fs::read(&self.path)?).0)?;
        Ok(copy)
    }
}

/// A hash of the hashes of its parts, which all cores share. Every load waits for it, and a model
/// that is compiled is trusted, so it is quick and need not withstand a forger.
pub(crate) fn digest(path: &Path, progress: &mut Progress) -> Result<String> {
    const PART: u64 = 2 << 20;
    /// Small enough to stay in a core's cache between being read and being hashed.
    const PIECE: usize = 64 << 10;
    const PARTS_BETWEEN_TICKS: usize = 64;
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let hash = |&start: &u64| {
        let (mut hasher, mut buffer) = (XxHash3_128::new(), vec![0; PIECE]);
        for at in (start..length.min(start + PART)).step_by(PIECE) {
            let piece = &mut buffer[..(length - at).min(PIECE as u64) as usize];
            positional::read(&file, piece, at)?;
            hasher.write(piece);
        }
        Ok(hasher.finish_128())
    };
    let mut whole = blake3::Hasher::new();
    for starts in Vec::from_iter((0..length).step_by(PART as usize)).chunks(PARTS_BETWEEN_TICKS) {
        for part in parallel::map(starts.iter(), parallel::cores(), None, hash)? {
            whole.update(&part.to_le_bytes());
        }
        progress.tick()?;
    }
    Ok(whole.finalize().to_string())
}

//! Writes results to a file, whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use halvik::{Array, Error, Result};
use halvik_base::Replacement;

use crate::ranks::{self, SharedFile};

/// What the file's extension asks for.
enum Layout {
    Raw,
    Npy,
    /// An archive is written in one go, so its arrays wait here.
    Npz(Vec<(String, Array)>),
}

/// An output file that isn't in its place yet.
pub struct OutputFile {
    layout: Layout,
    new: Replacement,
    shared: Option<SharedFile>,
}

impl OutputFile {
    pub fn new(named: &Path, append: bool) -> Result<Self> {
        let mut layout = match named.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Layout::Npy,
            Some("npz") => Layout::Npz(Vec::new()),
            _ => Layout::Raw,
        };
        let new = Replacement::new(named)?;
        let is_shared = ranks::among_others()?.is_some() && !new.is_direct();
        let shared = is_shared.then(|| SharedFile::new(new.path()));
        if append && !new.is_direct() && new.path().is_file() {
            match &mut layout {
                Layout::Npz(arrays) => *arrays = Array::read_npz(&fs::read(new.path())?)?,
                _ => drop(io::copy(&mut File::open(new.path())?, &mut new.file())?),
            }
        }
        Ok(Self { layout, new, shared })
    }

    pub fn path(&self) -> &Path {
        self.new.path()
    }

    pub fn is_device(&self) -> bool {
        self.new.is_direct()
    }

    pub fn write(&mut self, array: Array, name: Option<&String>) -> Result<()> {
        let written = match &mut self.layout {
            Layout::Raw => self.new.file().write_all(array.bytes()).map_err(Error::from),
            Layout::Npy => array.write_npy(&mut self.new.file()),
            Layout::Npz(arrays) => {
                // As NumPy names arrays that are saved by position.
                let numbered = (arrays.len()..).map(|number| format!("arr_{number}"));
                let mut names = name.cloned().into_iter().chain(numbered);
                let name = names.find(|name| arrays.iter().all(|(taken, _)| taken != name));
                arrays.push((name.expect("the names have no end"), array));
                Ok(())
            }
        };
        written.map_err(|error| failure(self.path(), error))
    }

    /// Writes what is left to write. Only [`commit`](Self::commit) may follow.
    pub fn complete(&mut self) -> Result<()> {
        let Layout::Npz(arrays) = &self.layout else { return Ok(()) };
        let named = arrays.iter().map(|(name, array)| (name.as_str(), array));
        Array::write_npz(named, &mut self.new.file()).map_err(|error| failure(self.path(), error))
    }

    pub fn commit(self) -> Result<()> {
        let path = self.path().to_owned();
        let committed = match self.shared {
            Some(shared) => shared.commit(self.new),
            None => self.new.commit().map_err(Error::from),
        };
        committed.map_err(|error| failure(&path, error))
    }
}

fn failure(path: &Path, cause: Error) -> Error {
    cause.context(format_args!("can't write {}", path.display()))
}

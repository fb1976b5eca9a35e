//! Writes results to a file, whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use halvik::{Array, Error, Result};
use halvik_status::error;
use tempfile::NamedTempFile;

enum Sink {
    /// Renamed over the target once everything is written, so a failure leaves the old file whole.
    Temporary(NamedTempFile),
    /// A pipe or a device, which can't be replaced.
    Direct(File),
}

/// What the file's extension asks for.
enum Layout {
    Raw,
    Npy,
    /// An archive is written in one go, so its arrays wait here.
    Npz(Vec<(String, Array)>),
}

/// An output file that isn't in its place yet.
pub struct OutputFile {
    path: PathBuf,
    layout: Layout,
    sink: Sink,
}

impl OutputFile {
    pub fn new(named: &Path, append: bool) -> Result<Self> {
        let mut layout = match named.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Layout::Npy,
            Some("npz") => Layout::Npz(Vec::new()),
            _ => Layout::Raw,
        };
        let existing = fs::metadata(named).ok();
        if existing.as_ref().is_some_and(|it| !it.is_file()) {
            let sink = Sink::Direct(File::options().append(true).open(named)?);
            return Ok(Self { path: named.to_owned(), layout, sink });
        }
        // Through a link, it is the file at its end that is replaced.
        let path = fs::canonicalize(named).or_else(|_| std::path::absolute(named))?;
        let folder = path.parent().filter(|folder| folder.is_dir());
        let folder = folder.ok_or_else(|| error!(NotFound, "its folder doesn't exist"))?;
        // Made as any file is, so that the user's umask sets its permissions.
        let create = |path: &Path| File::create_new(path);
        let mut temporary = tempfile::Builder::new().prefix(".halvik-").make_in(folder, create)?;
        if let Some(existing) = existing {
            temporary.as_file().set_permissions(existing.permissions())?;
            match &mut layout {
                _ if !append => {}
                Layout::Npz(arrays) => *arrays = Array::read_npz(&fs::read(&path)?)?,
                _ => drop(io::copy(&mut File::open(&path)?, &mut temporary)?),
            }
        }
        Ok(Self { path, layout, sink: Sink::Temporary(temporary) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_device(&self) -> bool {
        matches!(self.sink, Sink::Direct(_))
    }

    pub fn write(&mut self, array: Array) -> Result<()> {
        let written = match &mut self.layout {
            Layout::Raw => self.sink.file().write_all(array.bytes()).map_err(Error::from),
            Layout::Npy => array.write_npy(self.sink.file()),
            Layout::Npz(arrays) => {
                // As NumPy names arrays that are saved by position.
                let mut names = (arrays.len()..).map(|number| format!("arr_{number}"));
                let name = names.find(|name| arrays.iter().all(|(taken, _)| taken != name));
                arrays.push((name.expect("the names have no end"), array));
                Ok(())
            }
        };
        written.map_err(|error| failure(&self.path, error))
    }

    /// Writes what is left to write. Only [`commit`](Self::commit) may follow.
    pub fn complete(&mut self) -> Result<()> {
        let Layout::Npz(arrays) = &self.layout else { return Ok(()) };
        let named = arrays.iter().map(|(name, array)| (name.as_str(), array));
        Array::write_npz(named, self.sink.file()).map_err(|error| failure(&self.path, error))
    }

    pub fn commit(self) -> Result<()> {
        let Sink::Temporary(temporary) = self.sink else { return Ok(()) };
        temporary.persist(&self.path).map(drop).map_err(|it| failure(&self.path, it.error.into()))
    }
}

impl Sink {
    fn file(&mut self) -> &mut File {
        match self {
            Self::Temporary(temporary) => temporary.as_file_mut(),
            Self::Direct(file) => file,
        }
    }
}

fn failure(path: &Path, cause: Error) -> Error {
    cause.context(format_args!("can't write {}", path.display()))
}

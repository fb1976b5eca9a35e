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

/// An output file that isn't in its place yet.
pub struct OutputFile {
    path: PathBuf,
    is_npy: bool,
    sink: Sink,
}

impl OutputFile {
    pub fn new(named: &Path, append: bool) -> Result<Self> {
        let is_npy = named.extension().is_some_and(|it| it.eq_ignore_ascii_case("npy"));
        let existing = fs::metadata(named).ok();
        if existing.as_ref().is_some_and(|it| !it.is_file()) {
            let sink = Sink::Direct(File::options().append(true).open(named)?);
            return Ok(Self { path: named.to_owned(), is_npy, sink });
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
            if append {
                io::copy(&mut File::open(&path)?, &mut temporary)?;
            }
        }
        Ok(Self { path, is_npy, sink: Sink::Temporary(temporary) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_device(&self) -> bool {
        matches!(self.sink, Sink::Direct(_))
    }

    pub fn write(&mut self, array: &Array) -> Result<()> {
        let file = match &mut self.sink {
            Sink::Temporary(temporary) => temporary.as_file_mut(),
            Sink::Direct(file) => file,
        };
        let written = if self.is_npy {
            array.write_npy(file)
        } else {
            file.write_all(array.bytes()).map_err(Error::from)
        };
        written.map_err(|error| error.context(format_args!("can't write {}", self.path.display())))
    }

    pub fn commit(self) -> Result<()> {
        let Sink::Temporary(temporary) = self.sink else { return Ok(()) };
        temporary.persist(&self.path).map(drop).map_err(|failure| {
            Error::from(failure.error).context(format_args!("can't write {}", self.path.display()))
        })
    }
}

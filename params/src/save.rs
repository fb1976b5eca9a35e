//! Saves an index as an IRPA file, whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use halvik_status::{Error, Result, ensure, error};

use crate::Index;
use crate::formats::irpa;
use crate::handle::printable;

impl Index {
    /// Writes every entry to an IRPA archive, laid out as IREE's tools lay it out.
    ///
    /// The archive is written beside `path` and then renamed, so a failure leaves the old file
    /// whole, and `path` may be a file that the entries come from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with_progress(path, |_, _| Ok(()))
    }

    /// As [`save`](Self::save), telling `progress` how many bytes of how many have been written.
    /// Its error cancels the save.
    pub fn save_with_progress(
        &self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<()> {
        let path = path.as_ref();
        replace(path, |file| {
            let mut file = BufWriter::with_capacity(256 << 10, file);
            irpa::write(self.entries(), &mut file, &mut progress)?;
            Ok(file.flush()?)
        })
        .map_err(|error| error.context(format_args!("can't write {}", printable(path))))
    }
}

fn replace(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let old = fs::metadata(path).ok();
    ensure!(old.as_ref().is_none_or(|it| it.is_file()), InvalidArgument, "it isn't a regular file");
    // Through a link, it is the file at its end that is replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().filter(|it| it.is_dir());
    let folder = folder.ok_or_else(|| error!(NotFound, "its folder doesn't exist"))?;
    // Made as any file is, so that the user's umask sets its permissions.
    let new =
        tempfile::Builder::new().prefix(".halvik-").make_in(folder, |it| File::create_new(it))?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    write(new.as_file())?;
    // Or a power cut could leave the new name on a file whose contents never reached the disk.
    new.as_file().sync_all()?;
    new.persist(&path).map(drop).map_err(|failure| Error::from(failure.error))
}

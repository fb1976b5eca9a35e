//! Saves an index as an IRPA file, whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use halvik_base::Replacement;
use halvik_base::{Result, ensure};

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
    let is_file = fs::metadata(path).ok().is_none_or(|it| it.is_file());
    ensure!(is_file, InvalidArgument, "it isn't a regular file");
    let new = Replacement::new(path)?;
    ensure!(!new.is_direct(), InvalidArgument, "it is this process's own output");
    write(new.file())?;
    // Or a power cut could leave the new name on a file whose contents never reached the disk.
    new.file().sync_all()?;
    Ok(new.commit()?)
}

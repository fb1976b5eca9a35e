//! An open file, or the means to open it again when descriptors are scarce.
//!
//! A checkpoint can have more shards than a process may have open files.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use halvik_base::FileVersion;
use halvik_base::{Result, ensure};

/// How many descriptors are kept open, in the whole process.
static KEPT: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Descriptor {
    source: Source,
    /// The file as it was when it was first opened.
    version: FileVersion,
}

enum Source {
    Open { file: File, path: Option<PathBuf> },
    Closed { path: PathBuf, writable: bool },
}

impl Descriptor {
    /// Keeps `file` open, unless it has a `path` and weight files have their share of descriptors.
    pub(crate) fn new(file: File, path: Option<&Path>, writable: bool) -> Result<Self> {
        let version = FileVersion::of(&file.metadata()?);
        let source = match path.map(std::path::absolute).transpose()? {
            Some(path) if KEPT.load(Ordering::Relaxed) >= most_open_files() / 4 => {
                Source::Closed { path, writable }
            }
            path => {
                KEPT.fetch_add(1, Ordering::Relaxed);
                Source::Open { file, path }
            }
        };
        Ok(Self { source, version })
    }

    /// One for the same file that opens it for each read, if this one is open and has a path.
    pub(crate) fn closed(&self) -> Option<Self> {
        let Source::Open { path, .. } = &self.source else { return None };
        let source = Source::Closed { path: path.clone()?, writable: false };
        Some(Self { source, version: self.version })
    }

    pub(crate) fn kept(&self) -> Option<&File> {
        match &self.source {
            Source::Open { file, .. } => Some(file),
            Source::Closed { .. } => None,
        }
    }

    /// Lends the file to `work`. With `unchanged`, it fails if the file has been written.
    pub(crate) fn with(
        &self,
        unchanged: bool,
        work: impl FnOnce(&File) -> Result<()>,
    ) -> Result<()> {
        let (file, unchanged) = match &self.source {
            Source::Open { file, .. } => (file, unchanged),
            Source::Closed { path, writable } => {
                // Before opening, which for a pipe would wait for a writer.
                let now = FileVersion::of(&path.metadata()?);
                self.check(now.identity == self.version.identity)?;
                // Another file can have the number of one that was deleted.
                (&File::options().read(true).write(*writable).open(path)?, !writable)
            }
        };
        let outcome = work(file);
        self.check(!unchanged || FileVersion::of(&file.metadata()?) == self.version)?;
        outcome
    }

    fn check(&self, is_same: bool) -> Result<()> {
        ensure!(is_same, DataLoss, "it has changed since it was opened; open it again");
        Ok(())
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        KEPT.fetch_sub(self.kept().is_some().into(), Ordering::Relaxed);
    }
}

fn most_open_files() -> u64 {
    std::cfg_select! {
        unix => rustix::process::getrlimit(rustix::process::Resource::Nofile)
            .current
            .unwrap_or(u64::MAX),
        _ => u64::MAX,
    }
}

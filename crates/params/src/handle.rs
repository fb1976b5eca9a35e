//! The files and memory that hold parameters' bytes.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, io};

use halvik_base::{Error, Result, bail, ensure, error};
use halvik_base::{Snapshot, positional};
use memmap2::Mmap;

use crate::descriptor::Descriptor;

/// How a file is opened. It parses from, and prints as, the name given with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `copy`: a context copies the entries that it uses as it is made, and nothing that happens to
    /// the file afterwards reaches it. Reading a file that has been written since it was opened is
    /// an error.
    #[default]
    Copy,
    /// `mmap`: mapped, so that its bytes can be used where they are. This trusts that nothing changes
    /// or shortens the file meanwhile; replacing it, as [`Index::save`](crate::Index::save) does,
    /// is safe.
    Map,
    /// `preload`: read whole into memory at once, and then closed.
    Preload,
    /// `file`: read through its descriptor when needed, one range after another.
    File,
    /// `file_async`: read through its descriptor when needed, several ranges at a time.
    Async,
    /// `writable`: as `file`, and its parameters can be written in place.
    Writable,
}

const MODES: [(Mode, &str); 6] = [
    (Mode::Copy, "copy"),
    (Mode::Map, "mmap"),
    (Mode::Preload, "preload"),
    (Mode::File, "file"),
    (Mode::Async, "file_async"),
    (Mode::Writable, "writable"),
];

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        MODES.iter().find(|it| it.1 == name).map(|it| it.0).ok_or_else(|| {
            let names = MODES.map(|it| it.1).join(", ");
            error!(InvalidArgument, "unsupported parameter file mode {name:?}; use one of {names}")
        })
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        MODES.iter().filter(|it| it.0 == *self).try_for_each(|it| f.write_str(it.1))
    }
}

enum Backing {
    /// The descriptor serves copies, which then leave no pages mapped in the process.
    Mapped(Descriptor, Mmap),
    Descriptor(Descriptor, Mode),
    Snapshot(Arc<Snapshot>),
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
    /// Memory that its owner may change, which is therefore only reached by copying.
    SharedMemory(Box<dyn AsRef<[u8]> + Send + Sync>),
    WritableMemory(Mutex<Box<dyn AsMut<[u8]> + Send>>),
}

struct Inner {
    name: String,
    length: u64,
    backing: Backing,
    preloaded: OnceLock<FileHandle>,
}

/// A file, or memory that stands for one. Its length is fixed when it is opened.
///
/// Cheap to clone. Clones are equal, and the last of them closes the file or drops the memory.
#[derive(Clone)]
pub struct FileHandle(Arc<Inner>);

impl FileHandle {
    /// Opens the file at `path`.
    pub fn open(path: impl AsRef<Path>, mode: Mode) -> Result<Self> {
        let (path, name) = (path.as_ref(), printable(path.as_ref()));
        let open = || {
            // Before opening, which for a pipe would wait for a writer.
            check_regular(&fs::metadata(path)?)?;
            let file = File::options().read(true).write(mode == Mode::Writable).open(path)?;
            Self::wrap(name.clone(), file, Some(path), mode)
        };
        open().map_err(|error| error.context(&name))
    }

    /// Takes over an open file. [`Mode::Writable`] needs one that was opened for writing too.
    pub fn from_file(file: File, mode: Mode) -> Result<Self> {
        Self::wrap("an open file".into(), file, None, mode)
    }

    /// Takes over memory, which is never copied or written.
    pub fn from_memory(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::new("memory".into(), bytes.as_ref().len() as u64, Backing::Memory(Box::new(bytes)))
    }

    /// Keeps memory that another language can still change. It is held as in [`Mode::Copy`].
    #[doc(hidden)]
    pub fn from_shared_memory(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let length = bytes.as_ref().len() as u64;
        Self::new("memory".into(), length, Backing::SharedMemory(Box::new(bytes)))
    }

    pub(crate) fn from_snapshot(name: &str, snapshot: Arc<Snapshot>) -> Self {
        Self::new(name.into(), snapshot.len() as u64, Backing::Snapshot(snapshot))
    }

    /// Takes over memory that can be written. It is only reached by copying.
    pub fn from_writable_memory(mut bytes: impl AsMut<[u8]> + Send + 'static) -> Self {
        let length = bytes.as_mut().len() as u64;
        Self::new("memory".into(), length, Backing::WritableMemory(Mutex::new(Box::new(bytes))))
    }

    fn new(name: String, length: u64, backing: Backing) -> Self {
        Self(Arc::new(Inner { name, length, backing, preloaded: OnceLock::new() }))
    }

    fn wrap(name: String, file: File, path: Option<&Path>, mode: Mode) -> Result<Self> {
        let metadata = file.metadata()?;
        check_regular(&metadata)?;
        let length = metadata.len();
        let backing = match mode {
            Mode::Map | Mode::Preload if length == 0 => Backing::Memory(Box::new([])),
            Mode::Map => {
                let pages = map(&file).map_err(|cause| {
                    Error::from(cause).context("can't map it (the mode `file` doesn't need to)")
                })?;
                Backing::Mapped(Descriptor::new(file, path, false)?, pages)
            }
            Mode::Preload => return Ok(Self::from_snapshot(&name, Snapshot::of_file(&file)?)),
            Mode::Copy | Mode::File | Mode::Async | Mode::Writable => {
                Backing::Descriptor(Descriptor::new(file, path, mode == Mode::Writable)?, mode)
            }
        };
        Ok(Self::new(name, length, backing))
    }

    /// Its path, or a few words, fit to print in a message.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.0.length
    }

    /// Whether its length is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How it is held. Memory counts as preloaded, or as writable.
    pub fn mode(&self) -> Mode {
        match &self.0.backing {
            Backing::Mapped(..) => Mode::Map,
            Backing::Descriptor(_, mode) => *mode,
            Backing::Snapshot(_) | Backing::Memory(_) => Mode::Preload,
            Backing::SharedMemory(_) => Mode::Copy,
            Backing::WritableMemory(_) => Mode::Writable,
        }
    }

    /// All its bytes, if they are in memory and never change. They stay at the same address.
    pub fn memory(&self) -> Option<&[u8]> {
        match &self.0.backing {
            Backing::Mapped(_, pages) => Some(pages),
            Backing::Memory(bytes) => Some((**bytes).as_ref()),
            Backing::Snapshot(snapshot) => Some(snapshot),
            Backing::Descriptor(..) | Backing::SharedMemory(_) | Backing::WritableMemory(_) => None,
        }
    }

    /// The same bytes in [memory](Self::memory). They are read the first time, and then kept.
    #[doc(hidden)]
    pub fn preloaded(&self) -> Result<&Self> {
        if let Some(known) = self.0.preloaded.get() {
            return Ok(known);
        }
        let copy = Snapshot::take(self.name(), self.len(), false, &|at, it| self.read(at, it))?;
        Ok(self.0.preloaded.get_or_init(|| Self::from_snapshot(self.name(), copy)))
    }

    /// The same file, opened only while it is read, if it is copied from and has a path.
    pub(crate) fn closed(&self) -> Option<Self> {
        let Backing::Descriptor(file, Mode::Copy) = &self.0.backing else { return None };
        let backing = Backing::Descriptor(file.closed()?, Mode::Copy);
        Some(Self::new(self.name().into(), self.len(), backing))
    }

    /// The open file, if there is one.
    #[doc(hidden)]
    pub fn file(&self) -> Option<&File> {
        match &self.0.backing {
            Backing::Mapped(file, _) | Backing::Descriptor(file, _) => file.kept(),
            _ => None,
        }
    }

    /// Copies the bytes at `offset` to `target`.
    pub fn read(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        self.check(offset, target.len() as u64)?;
        let range = span(offset, target.len());
        match &self.0.backing {
            Backing::Mapped(file, pages) if file.kept().is_none() => {
                target.copy_from_slice(&pages[range]);
            }
            Backing::Mapped(file, _) | Backing::Descriptor(file, _) => {
                let read = |file: &File| match positional::read(file, target, offset) {
                    Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                        bail!(DataLoss, "it has been cut short since it was opened")
                    }
                    outcome => Ok(outcome?),
                };
                file.with(self.mode() == Mode::Copy, read)
                    .map_err(|cause| cause.context(format_args!("can't read {}", self.name())))?;
            }
            Backing::Snapshot(snapshot) => target.copy_from_slice(&snapshot[range]),
            Backing::Memory(bytes) | Backing::SharedMemory(bytes) => {
                target.copy_from_slice(&(**bytes).as_ref()[range]);
            }
            Backing::WritableMemory(bytes) => {
                let mut bytes = bytes.lock().unwrap_or_else(PoisonError::into_inner);
                target.copy_from_slice(&(**bytes).as_mut()[range]);
            }
        }
        Ok(())
    }

    /// Copies `source` to `offset`, if its mode is [`Mode::Writable`].
    pub fn write(&self, offset: u64, source: &[u8]) -> Result<()> {
        self.check(offset, source.len() as u64)?;
        match &self.0.backing {
            Backing::Descriptor(file, Mode::Writable) => file
                .with(false, |file| Ok(positional::write(file, source, offset)?))
                .map_err(|it| it.context(format_args!("can't write {}", self.name()))),
            Backing::WritableMemory(bytes) => {
                let mut bytes = bytes.lock().unwrap_or_else(PoisonError::into_inner);
                (**bytes).as_mut()[span(offset, source.len())].copy_from_slice(source);
                Ok(())
            }
            _ => bail!(PermissionDenied, "{} was not opened as writable", self.name()),
        }
    }

    /// Refuses a range that isn't all there.
    pub(crate) fn check(&self, offset: u64, length: u64) -> Result<()> {
        ensure!(
            offset.checked_add(length).is_some_and(|end| end <= self.len()),
            OutOfRange,
            "{length} bytes at offset {offset} run past the end of the file, which has {}; it may \
             be cut off or damaged",
            self.len()
        );
        Ok(())
    }
}

impl PartialEq for FileHandle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for FileHandle {}

impl fmt::Debug for FileHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileHandle({}, {} bytes, {})", self.name(), self.len(), self.mode())
    }
}

/// A checked range, for indexing memory.
fn span(offset: u64, length: usize) -> Range<usize> {
    offset as usize..(offset as usize).wrapping_add(length)
}

fn check_regular(metadata: &fs::Metadata) -> Result<()> {
    ensure!(!metadata.is_dir(), InvalidArgument, "it is a folder; name a weight file in it");
    ensure!(metadata.is_file(), InvalidArgument, "it is a pipe or a device, not a regular file");
    Ok(())
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is read-only. That nothing changes the file can't be enforced, so
    // `Mode::Map` asks it of the caller.
    unsafe { Mmap::map(file) }
}

/// A path without control characters. A shard's name comes out of a file.
pub(crate) fn printable(path: &Path) -> String {
    halvik_base::escape(&path.to_string_lossy())
}

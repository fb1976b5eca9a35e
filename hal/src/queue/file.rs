//! Files that the queue reads into buffers and writes from them.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use halvik_status::{Error, Result, ensure};

use super::Work;
use crate::commands::{Batch, Direction, Recorder};
use crate::device::Core;
use crate::memory::subrange;
use crate::{Buffer, HostBytes, MemoryAccess};

#[derive(Clone, Debug)]
enum Backing {
    Memory(HostBytes),
    Disk(Arc<fs::File>),
}

/// A file on disk or in host memory, for [`Queue::read`](crate::Queue::read) and
/// [`Queue::write`](crate::Queue::write). It suits any device. Cheap to clone.
#[derive(Clone, Debug)]
pub struct File {
    backing: Backing,
    access: MemoryAccess,
}

impl File {
    /// Opens a file on disk for reading.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = fs::File::open(path).map_err(|it| Error::from(it).context(path.display()))?;
        Ok(Self::from_std(file, MemoryAccess::READ))
    }

    /// Wraps an open file, which was opened for `access`. A write past its end lengthens it.
    pub fn from_std(file: fs::File, access: MemoryAccess) -> Self {
        Self { backing: Backing::Disk(Arc::new(file)), access }
    }

    /// Wraps host memory, which can be written if `bytes` can. Its length is fixed.
    pub fn from_memory(bytes: HostBytes) -> Self {
        let access = if bytes.is_writable() { MemoryAccess::ALL } else { MemoryAccess::READ };
        Self { backing: Backing::Memory(bytes), access }
    }

    /// Its present length in bytes.
    pub fn size(&self) -> Result<u64> {
        match &self.backing {
            Backing::Memory(bytes) => Ok(bytes.len() as u64),
            Backing::Disk(file) => Ok(file.metadata()?.len()),
        }
    }

    /// What may be done with it.
    pub fn access(&self) -> MemoryAccess {
        self.access
    }

    /// The work of moving all of `buffer` from (an upload) or to the file at `offset`.
    pub(super) fn transfer(
        &self,
        core: &Arc<Core>,
        direction: Direction,
        offset: u64,
        buffer: &Buffer,
    ) -> Result<Work> {
        let needed = match direction {
            Direction::Upload => MemoryAccess::READ,
            Direction::Download => MemoryAccess::WRITE,
        };
        let (access, length) = (self.access, buffer.len());
        ensure!(
            access.contains(needed),
            PermissionDenied,
            "the file allows access {access}, but this needs {needed}"
        );
        let file = match &self.backing {
            Backing::Disk(file) => file.clone(),
            Backing::Memory(bytes) => {
                subrange(offset, length, bytes.len() as u64, "a file")?;
                let mut recorder = Recorder::new(core.clone(), 0);
                recorder.transfer(direction, bytes.slice(offset, length)?, buffer.into())?;
                return Ok(Work::Commands(Batch::new(core, recorder.finish()?, &[])?));
            }
        };
        direction.role().check(core, buffer, 0, length)?;
        subrange(offset, length, i64::MAX as u64, "the largest file")?;
        let buffer = buffer.clone();
        // The length is checked when the work runs, since earlier work may lengthen the file.
        Ok(Work::Host(Box::new(move || match direction {
            Direction::Upload => {
                subrange(offset, length, file.metadata()?.len(), "a file")?;
                buffer.block()?.write_with(buffer.offset, length, |at, piece| {
                    read_at(&file, piece, offset + at).map_err(|it| failed("reading", it))
                })
            }
            Direction::Download => buffer.block()?.read_with(buffer.offset, length, |at, piece| {
                write_at(&file, piece, offset + at).map_err(|it| failed("writing", it))
            }),
        })))
    }
}

fn failed(action: &str, cause: io::Error) -> Error {
    Error::from(cause).context(format_args!("{action} a file"))
}

#[cfg(unix)]
fn read_at(file: &fs::File, target: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, offset)
}

#[cfg(unix)]
fn write_at(file: &fs::File, source: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, source, offset)
}

#[cfg(windows)]
fn read_at(file: &fs::File, target: &mut [u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    repeat(target.len(), |done| file.seek_read(&mut target[done..], offset + done as u64))
}

#[cfg(windows)]
fn write_at(file: &fs::File, source: &[u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    repeat(source.len(), |done| file.seek_write(&source[done..], offset + done as u64))
}

/// Calls `step` with the count so far until `length` bytes have moved.
#[cfg(windows)]
fn repeat(length: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        match step(done)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            moved => done += moved,
        }
    }
    Ok(())
}

//! Files that the queue reads into buffers and writes from them.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use halvik_base::{Error, Result, ensure};

use crate::commands::Batch;
use crate::device::Core;
use crate::host::{Direction, HostBytes, disk, subrange};
use crate::memory::{Buffer, MemoryAccess};
use crate::scheduler::Work;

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
    pub(crate) fn transfer(
        &self,
        core: &Core,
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
        if let Backing::Memory(bytes) = &self.backing {
            subrange(offset, length, bytes.len() as u64, "a file")?;
            // A driver gets the source of an upload as a reference, so nothing may be writing it.
            if bytes.is_frozen || matches!(direction, Direction::Download) {
                let host = bytes.slice(offset, length)?;
                let batch = Batch::of(core, |it| it.transfer(direction, host, buffer.into()));
                return batch.map(Work::Commands);
            }
        }
        direction.role().check(core, buffer, 0, length)?;
        subrange(offset, length, i64::MAX as u64, "the largest file")?;
        direction.role().expect_on(&buffer.allocation);
        let (this, buffer) = (self.clone(), buffer.clone());
        // The length is checked when the work runs, since earlier work may lengthen the file.
        Ok(Work::Host(Box::new(move || {
            let block = match direction {
                Direction::Upload => {
                    subrange(offset, length, this.size()?, "a file")?;
                    buffer.writable_block()?
                }
                Direction::Download => buffer.block()?,
            };
            let each = |at, piece: &_| this.move_piece(direction, piece, offset + at);
            block.stage(direction, buffer.offset, length, each)
        })))
    }

    fn move_piece(&self, direction: Direction, piece: &HostBytes, offset: u64) -> Result<()> {
        match (&self.backing, direction) {
            (Backing::Memory(bytes), Direction::Upload) => piece.copy_from(bytes, offset),
            (Backing::Memory(bytes), _) => {
                bytes.slice(offset, piece.len() as u64)?.copy_from(piece, 0)
            }
            (Backing::Disk(file), _) => disk::transfer(file, direction, piece, offset),
        }
    }
}

//! Blocking transfers between the host and a block: direct where the host can reach its memory,
//! otherwise through the queue, a bounded piece at a time.

use std::sync::Arc;

use halvik_base::Result;

use super::{Block, HostBytes};
use crate::commands::{Batch, Direction};
use crate::queue::{Work, enqueue};
use crate::{Fence, QueueAffinity, Semaphore};

/// Large enough that a round trip to the device is lost in the copy's own time.
const PIECE: u64 = 8 << 20;

impl Block {
    pub(crate) fn read(self: &Arc<Self>, offset: u64, target: &mut [u8]) -> Result<()> {
        self.read_with(offset, target.len() as u64, |at, piece| {
            piece.read(0, &mut target[at as usize..][..piece.len()])
        })
    }

    pub(crate) fn write(self: &Arc<Self>, offset: u64, source: &[u8]) -> Result<()> {
        self.write_with(offset, source.len() as u64, |at, piece| {
            piece.write(0, &source[at as usize..][..piece.len()])
        })
    }

    /// Hands `consume` each piece of a range that lies inside the block, with its position in it.
    pub(crate) fn read_with(
        self: &Arc<Self>,
        offset: u64,
        length: u64,
        mut consume: impl FnMut(u64, &HostBytes) -> Result<()>,
    ) -> Result<()> {
        if let Some(bytes) = self.host_bytes() {
            return consume(0, &bytes.slice(offset, length)?);
        }
        self.among_mirrors(Direction::Download, offset..offset + length, || {
            in_pieces(length, |at, piece| {
                self.transfer(Direction::Download, offset + at, piece)?.wait_for_driver()?;
                consume(at, piece)
            })
        })
    }

    /// Has `produce` fill each piece of a range that lies inside the block.
    pub(crate) fn write_with(
        self: &Arc<Self>,
        offset: u64,
        length: u64,
        mut produce: impl FnMut(u64, &HostBytes) -> Result<()>,
    ) -> Result<()> {
        if let Some(bytes) = self.host_bytes() {
            return produce(0, &bytes.slice(offset, length)?);
        }
        self.among_mirrors(Direction::Upload, offset..offset + length, || {
            in_pieces(length, |at, piece| {
                produce(at, piece)?;
                self.transfer(Direction::Upload, offset + at, piece)?.wait_for_driver()
            })
        })
    }

    /// Starts a copy between `host` and the block, of which mappings learn nothing. Nothing writes
    /// the source of an upload until the fence is reached. The work holds `host`, because a lost
    /// device fails the fence before the driver has let go of the memory.
    pub(crate) fn transfer(
        self: &Arc<Self>,
        direction: Direction,
        offset: u64,
        host: &HostBytes,
    ) -> Result<Fence> {
        let done = Semaphore::new(0).at(1);
        let work = Work::Commands(Batch::of_block(direction, self.clone(), offset, host.clone()));
        enqueue(&self.core, "host transfer", QueueAffinity::ANY, &Fence::new(), &done, work)?;
        Ok(done)
    }
}

pub(super) fn in_pieces(
    length: u64,
    mut each: impl FnMut(u64, &HostBytes) -> Result<()>,
) -> Result<()> {
    let staging = HostBytes::zeroed(length.min(PIECE) as usize)?;
    for at in (0..length).step_by(PIECE as usize) {
        each(at, &staging.slice(0, PIECE.min(length - at))?)?;
    }
    Ok(())
}

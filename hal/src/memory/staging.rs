//! Blocking transfers between the host and a block: direct where the host can reach its memory,
//! otherwise through the queue, a bounded piece at a time.

use std::sync::Arc;

use halvik_status::Result;

use super::{Block, HostBytes};
use crate::commands::{Batch, Direction};
use crate::queue::{Work, enqueue};
use crate::{Fence, QueueAffinity, Semaphore};

/// Large enough that a round trip to the device is lost in the copy's own time.
const PIECE: u64 = 8 << 20;

impl Block {
    pub(crate) fn read(self: &Arc<Self>, offset: u64, target: &mut [u8]) -> Result<()> {
        self.read_with(offset, target.len() as u64, |at, piece| {
            target[at as usize..][..piece.len()].copy_from_slice(piece);
            Ok(())
        })
    }

    pub(crate) fn write(self: &Arc<Self>, offset: u64, source: &[u8]) -> Result<()> {
        self.write_with(offset, source.len() as u64, |at, piece| {
            piece.copy_from_slice(&source[at as usize..][..piece.len()]);
            Ok(())
        })
    }

    /// Hands `consume` each piece of a range that lies inside the block, with its position in it.
    pub(crate) fn read_with(
        self: &Arc<Self>,
        offset: u64,
        length: u64,
        mut consume: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        if let Some(bytes) = self.host_bytes() {
            return bytes.slice(offset, length)?.with_slice(|all| consume(0, all));
        }
        in_pieces(length, |at, piece| {
            self.transfer(Direction::Download, offset + at, piece)?;
            piece.with_slice(|piece| consume(at, piece))
        })
    }

    /// Has `produce` fill each piece of a range that lies inside the block.
    pub(crate) fn write_with(
        self: &Arc<Self>,
        offset: u64,
        length: u64,
        mut produce: impl FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        if let Some(bytes) = self.host_bytes() {
            return bytes.slice(offset, length)?.with_slice_mut(|all| produce(0, all));
        }
        in_pieces(length, |at, piece| {
            piece.with_slice_mut(|piece| produce(at, piece))?;
            self.transfer(Direction::Upload, offset + at, piece)
        })
    }

    /// Copies between `host` and the block, and waits. The work holds `host`, because a lost device
    /// ends the wait before the driver has let go of the memory.
    pub(crate) fn transfer(
        self: &Arc<Self>,
        direction: Direction,
        offset: u64,
        host: &HostBytes,
    ) -> Result<()> {
        let done = Semaphore::new(0).at(1);
        let work = Work::Commands(Batch::of_block(direction, self.clone(), offset, host.clone()));
        enqueue(&self.core, "host transfer", QueueAffinity::ANY, &Fence::new(), &done, work)?;
        done.wait_for_driver()
    }
}

fn in_pieces(length: u64, mut each: impl FnMut(u64, &HostBytes) -> Result<()>) -> Result<()> {
    let staging = HostBytes::zeroed(length.min(PIECE) as usize)?;
    for at in (0..length).step_by(PIECE as usize) {
        each(at, &staging.slice(0, PIECE.min(length - at))?)?;
    }
    Ok(())
}

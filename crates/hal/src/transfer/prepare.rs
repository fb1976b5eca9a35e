//! Gets memory ready for a write or for commands: copies the buffers that are copy-on-write, and
//! then gives a stand-in to those that the driver can't use.

use std::sync::Arc;

use halvik_base::Result;

use super::stand_ins;
use crate::commands::Batch;
use crate::device::Core;
use crate::memory::{Allocation, Block, Buffer, BufferParams, Storage};
use crate::scheduler::{Work, launch};
use crate::sync::Timeout;

/// The work that runs `batch` on `core`: usually the batch itself, and otherwise a host call.
pub(crate) fn prepare(core: &Arc<Core>, name: &'static str, batch: Batch) -> Work {
    let shared = batch.expect_writes();
    if shared.is_empty() && !stand_ins::are_needed(core, &batch) {
        return Work::Commands(batch);
    }
    let core = core.clone();
    Work::Host(Box::new(move || {
        shared.iter().try_for_each(|allocation| unshare(allocation))?;
        stand_ins::run(&core, name, batch)
    }))
}

impl Buffer {
    /// Its memory, which no copy-on-write buffer's source shares.
    pub(crate) fn writable_block(&self) -> Result<Arc<Block>> {
        unshare(&self.allocation).and_then(|()| self.block())
    }
}

/// Gives an allocation memory of its own, if it shares another's. This waits for the copy.
fn unshare(allocation: &Allocation) -> Result<()> {
    if !allocation.expect_write(true) {
        return Ok(());
    }
    let Allocation { core, size, params, .. } = allocation;
    let (source, own) =
        (allocation.block()?, Block::allocate(core, *size, params.is_host_local())?);
    let [from, to] = [source, own.clone()]
        .map(|block| Buffer::new(core, BufferParams::default(), *size, Storage::Fixed(block)));
    let copy = Batch::of(core, |recorder| recorder.copy((&from).into(), (&to).into()))?;
    // No lock is held meanwhile, as a driver's thread may need the allocation to start a reader.
    launch(core, "copy on write", copy)?.wait(Timeout::Never)?;
    allocation.set_copy(own);
    Ok(())
}

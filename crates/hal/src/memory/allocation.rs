//! Allocations, whose memory may be bound later than they are made.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use halvik_base::fork::Mutex;
use halvik_base::{Result, bail};

use super::{Block, Buffer, BufferParams, copy_on_write::CopyOnWrite};
use crate::device::Core;

pub(crate) enum Storage {
    Fixed(Arc<Block>),
    /// Bound and released by queue operations.
    Transient(Mutex<Transient>),
    CopyOnWrite(CopyOnWrite),
}

#[derive(Default)]
pub(crate) enum Transient {
    Unbound,
    Bound(Arc<Block>),
    /// Another buffer's memory, until the first write.
    Shared(Buffer),
    Released,
    /// Another thread was changing it when the process forked.
    #[default]
    Torn,
}

/// What a buffer and its subspans share.
pub(crate) struct Allocation {
    pub(crate) core: Arc<Core>,
    pub(crate) params: BufferParams,
    pub(crate) size: u64,
    pub(super) storage: Storage,
    pub(super) owners: AtomicU32,
    pub(super) was_queued: AtomicBool,
    /// See [`Buffer::may_have_been_written`].
    pub(super) was_written: AtomicBool,
}

impl Allocation {
    /// Its size the first time, and then 0: more work on the same buffer holds no more memory.
    pub(crate) fn newly_queued_bytes(&self) -> u64 {
        if self.was_queued.load(Ordering::Relaxed) {
            return 0;
        }
        self.was_queued.store(true, Ordering::Relaxed);
        self.size
    }

    /// See [`Block::ends_inside_a_word`].
    pub(crate) fn ends_inside_a_word(&self) -> bool {
        match &self.storage {
            Storage::Fixed(block) => block.ends_inside_a_word(),
            Storage::Transient(_) => false,
            Storage::CopyOnWrite(it) => it.ends_inside_a_word,
        }
    }

    /// Its memory, if it has any now.
    pub(crate) fn block(&self) -> Result<Arc<Block>> {
        let transient = match &self.storage {
            Storage::Fixed(block) => return Ok(block.clone()),
            Storage::Transient(transient) => transient.lock(),
            Storage::CopyOnWrite(it) => it.memory.lock(),
        };
        match &*transient {
            Transient::Bound(block) => Ok(block.clone()),
            Transient::Shared(source) => Ok(source.block()?.part(source.offset, source.length)),
            Transient::Unbound => bail!(
                FailedPrecondition,
                "a buffer has no memory yet; wait for the fence that its alloca signals"
            ),
            Transient::Released => {
                bail!(FailedPrecondition, "a buffer was used after its dealloca released it")
            }
            Transient::Torn => {
                bail!(FailedPrecondition, "a buffer was in use when the process forked")
            }
        }
    }

    /// Gives a transient allocation its memory.
    pub(crate) fn bind(&self, host_local: bool) -> Result<()> {
        if let Storage::Transient(transient) = &self.storage {
            let block = Block::allocate(&self.core, self.size, host_local)?;
            let mut transient = transient.lock();
            if let Transient::Unbound = *transient {
                *transient = Transient::Bound(block);
            }
        }
        Ok(())
    }

    /// Lets go of a transient allocation's memory. Any other keeps it until it is dropped.
    pub(crate) fn release(&self) {
        if let Storage::Transient(transient) = &self.storage {
            let previous = std::mem::replace(&mut *transient.lock(), Transient::Released);
            drop(previous);
        }
    }
}

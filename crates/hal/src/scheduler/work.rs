//! The kinds of work that an operation can be.

use std::sync::Arc;

use halvik_base::Result;

use crate::commands::Batch;
use crate::memory::Allocation;

/// Running work holds a buffer's memory past an early dealloca, so the allocas behind it need new
/// memory. For larger buffers, a round trip costs less than a queue full of them.
const LARGEST_EARLY_DEALLOCA: u64 = 256 << 10;

pub(crate) enum Work {
    Barrier,
    Alloca {
        allocation: Arc<Allocation>,
        host_local: bool,
    },
    Dealloca(Arc<Allocation>),
    Commands(Batch),
    /// Something that may block, for a host thread.
    Host(Box<dyn FnOnce() -> Result<()> + Send>),
}

impl Work {
    /// Whether the order of the device's queue is all that it needs. The host's own reads and
    /// writes are outside that order.
    pub(super) fn can_start_early(&self) -> bool {
        match self {
            Self::Barrier | Self::Alloca { .. } => true,
            Self::Dealloca(allocation) => allocation.size <= LARGEST_EARLY_DEALLOCA,
            Self::Commands(batch) => !batch.touches_host_memory(),
            Self::Host(_) => false,
        }
    }

    /// Does it, unless it needs the driver's queue or a host thread.
    pub(super) fn run_if_instant(&self) -> Option<Result<()>> {
        match self {
            Self::Barrier => {}
            Self::Alloca { allocation, host_local } => return Some(allocation.bind(*host_local)),
            Self::Dealloca(allocation) => allocation.release(),
            Self::Commands(batch) if batch.is_empty() => {}
            Self::Commands(_) | Self::Host(_) => return None,
        }
        Some(Ok(()))
    }
}

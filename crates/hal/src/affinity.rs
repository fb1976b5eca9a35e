//! Which of a device's logical queues work may run on.

use halvik_base::{Result, ensure};

/// A set of a device's 64 logical queues, on any of which work may run.
///
/// Only semaphores order work, so which one it runs on never changes a result. Every device folds
/// all 64 onto what its driver has, and a profile shows the affinity of each operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueAffinity(u64);

impl QueueAffinity {
    /// Every queue.
    pub const ANY: Self = Self(u64::MAX);

    /// The queues whose bits are set in `mask`, of which there must be one.
    pub fn from_mask(mask: u64) -> Result<Self> {
        ensure!(mask != 0, InvalidArgument, "a queue affinity needs at least one bit, but is 0");
        Ok(Self(mask))
    }

    /// A bit for each queue.
    pub fn mask(self) -> u64 {
        self.0
    }
}

//! All that a semaphore knows of the operations, threads and futures that wait for it.

use std::sync::Arc;

use halvik_base::{Error, Result};

/// Tells one device's queue from every other, past or present.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(pub(crate) u64);

/// An operation, a thread or a future that waits for a value. It is told each thing at most once,
/// with no lock held.
pub(crate) trait Waiter: Send + Sync {
    /// The signal is in the waiter's own in-order queue, ahead of whatever is put there next.
    fn on_submitted(self: Arc<Self>) {}
    /// The value will be reached with no signal of the host.
    fn on_guaranteed(self: Arc<Self>) {}
    /// The value is reached, or the semaphore has failed.
    fn on_ended(self: Arc<Self>, told: Told, outcome: Result<(), &Error>);
}

/// What a [`Waiter`] knows already.
pub(crate) struct Told {
    pub(crate) submitted: bool,
    pub(crate) guaranteed: bool,
}

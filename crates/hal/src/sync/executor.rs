//! What runs a device's work, which is all that a waiting thread knows of that device.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::HostThreads;
use crate::table::RawDevice;

/// A device's driver and host threads, and how much they have in hand.
pub(crate) struct Executor {
    /// Operations that have been released and haven't finished.
    pub(crate) running: AtomicUsize,
    /// Those of them that are host calls.
    pub(crate) on_host: AtomicUsize,
    pub(crate) host_threads: HostThreads,
    pub(crate) raw: Arc<RawDevice>,
}

//! The queue: what can be asked of it, and how the host holds and releases that work.

mod api;
mod backlog;
mod disk;
mod file;
mod host_threads;
mod ledger;
mod operation;
mod work;
pub(crate) mod worklist;

pub use api::{Queue, QueueAffinity};
pub use backlog::interruptible;
pub use file::File;
pub use host_threads::HostThreads;
pub(crate) use host_threads::HostWait;
pub(crate) use ledger::{Ledger, QueueId};
pub(crate) use operation::{Operation, enqueue, run_to_end};
pub(crate) use work::Work;

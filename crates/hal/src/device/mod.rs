//! The state of an open device. It knows no buffer, and operations only as [`Pending`].

pub(crate) mod backlog;
mod core;
mod executable;
mod pool;
mod queue_state;
mod trimmer;

pub(crate) use self::core::Core;
pub use executable::{Executable, Kernel};
pub(crate) use pool::{Lease, Pool};
pub use pool::{MemoryCounters, Statistics};
pub(crate) use queue_state::{Pending, QueueState};

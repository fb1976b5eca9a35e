//! Semaphores and fences, and the threads and futures that wait for them.

mod executor;
mod fence;
mod host_threads;
mod semaphore;
mod wait;
mod waiter;

pub(crate) use executor::Executor;
pub use fence::Fence;
pub use host_threads::HostThreads;
pub use semaphore::Semaphore;
pub(crate) use semaphore::{WaiterKey, check_rises};
pub use wait::{FenceFuture, Timeout};
pub(crate) use waiter::{QueueId, Told, Waiter};

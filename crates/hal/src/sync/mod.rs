//! Semaphores and fences, and the ways to wait for them.

mod fence;
mod semaphore;
mod wait;

pub use fence::Fence;
pub use semaphore::Semaphore;
pub(crate) use semaphore::{Waiter, WaiterKey, check_rises};
pub(crate) use wait::Watch;
pub use wait::{FenceFuture, Timeout};

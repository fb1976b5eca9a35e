//! Channels: how the ranks of one program exchange tensors.
//!
//! Each rank is a [`Context`](crate::Context) with a [`ChannelProvider`]. By default the ranks are
//! the processes that `mpirun` started, which [`World`] describes. [`LocalRank`] provides for ranks
//! in one process, on any mix of devices. For another transport, implement the two traits: sending
//! and receiving are enough, and collectives can be overridden.

mod collective;
mod local;
mod members;
mod mpi;
mod reduce;
mod world;

use std::sync::Arc;

use halvik_base::{Error, Result};
use halvik_hal::Buffer;

pub use collective::{Collective, Operation, Reduction};
#[doc(hidden)]
pub use halvik_mpi::{Launch, report_failure};
pub use local::LocalRank;
pub use world::World;

/// Gives one rank its channels.
pub trait ChannelProvider: Send + Sync {
    /// This rank's end of a channel to all the ranks. Each of them asks for the same groups in the
    /// same order; `group` is empty unless the program names one.
    fn channel(&self, group: &str) -> Result<Arc<dyn Channel>>;

    /// Says that a call of this rank's context has failed or was stopped, so that it may have left
    /// out collectives that the other ranks wait for.
    fn abandon(&self, _cause: &Error) {}
}

/// One rank's end of a channel. Its calls come one at a time, on threads that may block, and in
/// the same order on every rank.
pub trait Channel: Send + Sync {
    /// This rank's number, below [`count`](Self::count).
    fn rank(&self) -> u32;

    /// The number of ranks.
    fn count(&self) -> u32;

    /// Sends a message to a rank, which may be this one, without waiting for it to be received.
    fn send(&self, to: u32, message: &[u8]) -> Result<()>;

    /// Waits for the next message from a rank.
    fn receive(&self, from: u32) -> Result<Vec<u8>>;

    /// Makes a channel of the ranks that give the same `color`, numbered in the order of `key` and
    /// then of their rank here. A rank that gives no color takes part, but gets no channel.
    fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Arc<dyn Channel>>>;

    /// Takes part in a collective with this rank's `data`, and returns what this rank receives, if
    /// it receives anything.
    fn collective(&self, collective: &Collective, data: &[u8]) -> Result<Option<Vec<u8>>> {
        collective.run_with_messages(self, data)
    }

    /// The same on a program's buffers. A side that this rank doesn't use may be an error.
    #[doc(hidden)]
    fn collective_on_buffers(
        &self,
        collective: &Collective,
        send: Result<Buffer>,
        receive: Result<Buffer>,
    ) -> Result<()> {
        let data = match collective.bytes_sent(self.rank(), self.count()) {
            0 => Vec::new(),
            length => send?.subspan(0, length)?.to_vec()?,
        };
        self.collective(collective, &data)?.map_or(Ok(()), |result| receive?.write(0, &result))
    }

    /// Says that a collective that was queued will never run, since the work before it failed.
    fn abandon(&self, _cause: &Error) {}
}

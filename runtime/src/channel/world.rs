//! The ranks that a launcher started, which a context is one of unless it is given a provider.

use std::fmt;
use std::sync::Arc;

use halvik_base::Result;
use halvik_mpi::Job;
use halvik_vm::Module;

use super::mpi::MpiRank;
use super::{Channel, ChannelProvider, LocalRank};

/// This process's place among those that `mpirun` started. A process that is alone is rank 0 of 1.
///
/// ```no_run
/// let rank = halvik::channel::World::join()?.rank();
/// let options = halvik::LoadOptions::new().parameters(format!("shard{rank}.safetensors"));
/// let model = options.load("model.vmfb")?;
/// # Ok::<(), halvik::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct World(Option<&'static Job>);

impl World {
    /// Loads MPI, and initialises it unless the program has. The first call waits until every rank
    /// has made one, or has loaded a module with collectives.
    pub fn join() -> Result<Self> {
        halvik_mpi::join().map(Self)
    }

    /// This process's number, below [`count`](Self::count).
    pub fn rank(&self) -> u32 {
        self.0.map_or(0, Job::rank)
    }

    /// The number of processes.
    pub fn count(&self) -> u32 {
        self.0.map_or(1, Job::count)
    }

    /// A new channel to all of them. Each must open its channels, and make its contexts that have
    /// collectives, in the same order.
    pub fn channel(&self) -> Result<Arc<dyn Channel>> {
        self.provider()?.channel("")
    }

    /// The same as [`join`](Self::join) if one of `modules` uses a channel. Otherwise MPI is left alone.
    pub(crate) fn join_for(modules: &[Module]) -> Result<Option<Self>> {
        let mut imports = modules.iter().flat_map(Module::imports);
        imports.any(|it| it.name() == "hal.channel.create").then(Self::join).transpose()
    }

    pub(crate) fn provider(self) -> Result<Arc<dyn ChannelProvider>> {
        Ok(match self.0 {
            Some(job) => Arc::new(MpiRank::open(job)?),
            None => Arc::new(LocalRank::group(1).remove(0)),
        })
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World({} of {})", self.rank(), self.count())
    }
}

//! The ranks of an MPI job.

use halvik::channel::World;

use crate::pointers::place;
use crate::status::{guard, halvik_status_t};

/// Gives this process's number among those that mpirun started, and how many there are: 0 of 1 if
/// it is alone. Its contexts are that rank of a program with collectives. This loads MPI, and
/// initialises it unless the program has, with MPI_THREAD_MULTIPLE. The first call waits until every
/// rank has made one, or has created a context with collectives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_mpi_world(rank: *mut u32, count: *mut u32) -> halvik_status_t {
    guard(|| {
        let (rank, count) = (place(rank, "rank")?, place(count, "count")?);
        let world = World::join()?;
        (*rank, *count) = (world.rank(), world.count());
        Ok(())
    })
}

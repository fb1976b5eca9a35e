//! The ranks of an MPI job.

use halvik::channel::World;
use pyo3::prelude::*;

use crate::error::Result;
use crate::interpreter::blocking;

/// This process's rank, and the number of ranks.
#[pyfunction]
pub fn mpi_world(py: Python<'_>) -> Result<(u32, u32)> {
    blocking(py, World::join).map(|world| (world.rank(), world.count()))
}

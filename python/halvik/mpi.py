"""This process's place among those that `mpirun` started: `from halvik import mpi`."""

from typing import NamedTuple

from halvik._native import mpi_world

__all__ = ["World", "world"]


class World(NamedTuple):
    """A process's rank, and the number of ranks."""

    rank: int
    size: int


def world() -> World:
    """The rank that this process's models have. A process that is alone is rank 0 of 1.

    This loads MPI, and initialises it unless the program has. The first call waits until every rank
    has made one, or has loaded a model with collectives.
    """
    return World(*mpi_world())

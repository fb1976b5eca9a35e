"""Tells whether this process is a worker of Ray, Dask or `multiprocessing`. It imports none."""

import os
import sys


def in_ray() -> bool:
    """In one of Ray's workers, and not in a program that only uses its cluster."""
    ray = sys.modules.get("ray")
    if ray is None or not hasattr(ray, "is_initialized") or not ray.is_initialized():
        return False
    return bool(ray.get_runtime_context().worker.mode == ray.WORKER_MODE)


def in_multiprocessing() -> bool:
    """In a child of `multiprocessing`, as Dask's workers are too."""
    if (process := sys.modules.get("multiprocessing.process")) is None:
        return False
    # It learns of its parent only after it has unpickled its arguments.
    is_starting = getattr(process.current_process(), "_inheriting", False)
    return is_starting or process.parent_process() is not None


def in_pool() -> bool:
    """In a worker of `multiprocessing.Pool`."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and "PoolWorker-" in process.current_process().name


def threads() -> int | None:
    """A worker's share of the cores, if it was given one. Ray and Dask give it as OpenMP's."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if not first.isdecimal() or not (in_ray() or in_multiprocessing()):
        return None
    return int(first) or None

"""`scenarios.py NAME ARGUMENT...` is one rank of a Python program: the function of that name."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import halvik
from halvik import mpi
from halvik.system_api import BoundModule

RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ.get("PMI_RANK") or 0)


def say(*words: object) -> None:
    """In one write, so that the ranks' lines don't mix."""
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def total(model: BoundModule, length: int = 2, scale: int = 1) -> int:
    """The sum over all ranks of their numbers from 1."""
    (found,) = set(model.main(np.full(length, scale * (RANK + 1), np.float32)).to_host().tolist())
    return int(found)


def report(work: Callable[[], object]) -> None:
    try:
        say(RANK, work())
    except (RuntimeError, ValueError) as error:
        say(RANK, str(error).replace("\n", " "))


def plain(module: str) -> None:
    say(*mpi.world(), total(halvik.load(module)))


def as_in_iree(module: str) -> None:
    """The context has its devices before it has a program."""
    context = halvik.SystemContext(config=halvik.Config("local-task"))
    context.add_vm_module(halvik.VmModule.mmap(context.instance, module))
    say(total(context.modules.module))


def halvik_first(module: str) -> None:
    model = halvik.load(module)
    from mpi4py import MPI

    say(total(model), MPI.COMM_WORLD.allreduce(RANK + 1), total(model))


def mpi4py_first(module: str) -> None:
    from mpi4py import MPI

    # This would catch any message of ours on the world's communicator.
    pending = MPI.COMM_WORLD.irecv()
    model = halvik.load(module)
    first = total(model)
    MPI.COMM_WORLD.send("mine", RANK)
    assert pending.wait() == "mine"
    say(first, MPI.COMM_WORLD.allreduce(RANK + 1), total(model))


def finalised_by_mpi4py(module: str, first: str) -> None:
    if first == "halvik":
        mpi.world()
    from mpi4py import MPI

    model = halvik.load(module)
    assert total(model) == 3
    MPI.Finalize()
    report(lambda: total(model))
    report(lambda: halvik.load(module))


def finalised_before_loading(module: str) -> None:
    from mpi4py import MPI

    MPI.Finalize()
    report(lambda: halvik.load(module))


def without_threads(module: str) -> None:
    import mpi4py

    mpi4py.rc.thread_level = "funneled"
    from mpi4py import MPI

    report(lambda: halvik.load(module))
    MPI.COMM_WORLD.Barrier()


def two_models_on_threads(module: str, length: str) -> None:
    models = [halvik.load(module), halvik.load(module)]

    def calls(which: int) -> bool:
        time.sleep(0.2 * (which == RANK))
        scales = range(100 * which, 100 * which + 30)
        return all(total(models[which], int(length), it) == 3 * it for it in scales)

    with ThreadPoolExecutor(2) as pool:
        say(*pool.map(calls, [0, 1]))


def one_stops(module: str, how: str, beside: str = "") -> None:
    """Rank 1 does something else in place of its second call."""
    if beside:
        import mpi4py.MPI  # noqa: F401
    model = halvik.load(module)
    total(model)
    if RANK != 1:
        total(model)
    elif how == "raises":
        raise KeyError("a bug")
    elif how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "vanishes":
        os._exit(0)


def one_goes_on(module: str, length: str, how: str) -> None:
    """Rank 1 stays alive, but leaves out a call. Then all load the model again."""
    model, size = halvik.load(module), int(length)
    if RANK != 1:
        report(lambda: total(model, size))
        report(lambda: total(model, size))
    elif how == "drops":
        del model
    else:
        report(lambda: total(model, size + 1))
    say(RANK, "again", total(halvik.load(module), size))


def raises_while_others_use_mpi4py(module: str) -> None:
    halvik.load(module)
    from mpi4py import MPI

    if RANK == 1:
        raise KeyError("a bug")
    MPI.COMM_WORLD.Barrier()


def raises_before_loading_beside_mpi4py(module: str) -> None:
    import mpi4py.MPI  # noqa: F401

    if RANK == 1:
        raise KeyError("a bug")
    halvik.load(module)


def lacks_weights_beside_mpi4py(module: str) -> None:
    import mpi4py.MPI  # noqa: F401

    total(halvik.load(module, None, "absent.safetensors" if RANK == 1 else None))


def never_loads(module: str, beside: str = "") -> None:
    if beside:
        import mpi4py.MPI  # noqa: F401
    if RANK == 1:
        time.sleep(60)
    else:
        halvik.load(module)


def interrupted(module: str) -> None:
    model = halvik.load(module)
    if RANK == 0:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            total(model)
        except KeyboardInterrupt:
            say(RANK, "interrupted")
    # Rank 1 calls only once rank 0 has given up.
    total(halvik.load(module))
    if RANK == 1:
        report(lambda: [total(model), total(model)])


def has_children(module: str) -> None:
    model = halvik.load(module)
    if (child := os.fork()) == 0:
        report(lambda: halvik.load(module))
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    command = [sys.executable, __file__, "plain", module]
    say(RANK, subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1])
    subprocess.run(command, env=os.environ | {"HALVIK_MPI": "off"}, check=True)
    say(RANK, "parent", total(model))


def large(module: str, length: str) -> None:
    x = np.arange(int(length), dtype=np.int64)
    x += RANK
    sums = halvik.load(module).main(x).to_host()
    x -= RANK
    x *= 2
    x += 1
    say(sums.nbytes > 2**31, np.array_equal(sums, x))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

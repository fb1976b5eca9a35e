"""Times one kind of work through a runtime's Python API, a turn at a time.

Each line of input is the seconds of a turn, and is answered with that turn's samples as JSON.
`halvik` and `iree.runtime` get the very same calls. A call takes NumPy arrays and reads its result
back. Flags that are not listed here go to the runtime.
"""

import argparse
import importlib
import itertools
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.folder import BenchError, Model
from bench.rows import Row

# One step of the work, and a check of what the last step returned.
Work = tuple[Callable[[], Any], Callable[[Any], object]]


def call(rt: Any, device: Any, model: Model, target: str) -> Work:
    config = rt.Config(device=device)
    modules = [rt.VmModule.mmap(config.vm_instance, str(model.module(target)))]
    if model.weights.exists():
        index = rt.ParameterIndex()
        index.load(str(model.weights))
        provider = index.create_provider("model")
        modules.insert(0, rt.create_io_parameters_module(config.vm_instance, provider))
    main = rt.load_vm_modules(*modules, config=config)[-1].main
    inputs = [np.load(path) for path in model.inputs]
    return lambda: main(*inputs).to_host(), lambda found: model.check(found, rt.__name__)


def copy(rt: Any, device: Any, size: int) -> Work:
    data = np.random.default_rng(1).integers(0, 2**31, size // 4, np.int32)
    views = [
        device.allocator.allocate_buffer_copy(
            memory_type=rt.MemoryType.DEVICE_LOCAL,
            allowed_usage=rt.BufferUsage.DEFAULT,
            device=device,
            buffer=array,
            element_type=rt.HalElementType.INT_32,
        )
        for array in (data, np.zeros_like(data))
    ]
    source, target = (view.get_buffer() for view in views)
    semaphore, values = device.create_semaphore(0), itertools.count()

    def step() -> None:
        value = next(values)
        device.queue_copy(source, target, [(semaphore, value)], [(semaphore, value + 1)])
        semaphore.wait(value + 1)

    def check(_: None) -> None:
        if not np.array_equal(rt.DeviceArray(device, views[1]).to_host(), data):
            raise BenchError(f"{rt.__name__} copied wrongly")

    return step, check


def alloca(rt: Any, device: Any, size: int) -> Work:
    semaphore, values = device.create_semaphore(0), itertools.count(0, 2)

    def step() -> Any:
        value = next(values)
        buffer = device.queue_alloca(size, [(semaphore, value)], [(semaphore, value + 1)])
        device.queue_dealloca(buffer, [(semaphore, value + 1)], [(semaphore, value + 2)])
        semaphore.wait(value + 2)
        return buffer

    def check(buffer: Any) -> None:
        if buffer.byte_length() != size:
            raise BenchError(f"{rt.__name__} allocated {buffer.byte_length()} bytes, not {size}")

    return step, check


QUEUE_WORK = {
    "copy-64B": (copy, 64),
    "alloca-1MiB": (alloca, 1 << 20),
    "copy-64MiB": (copy, 64 << 20),
}


def use_staging(rt: Any) -> None:
    """On lavapipe, the peer's `to_host()` fails if it believes that it can import memory."""
    query, importable = (
        rt.HalAllocator.query_buffer_compatibility,
        rt.BufferCompatibility.IMPORTABLE,
    )
    rt.HalAllocator.query_buffer_compatibility = lambda *given, **named: (
        query(*given, **named) & ~int(importable)
    )


def sample(work: Work, seconds: float) -> tuple[list[int], Any]:
    """The nanoseconds of at least one step, and the last one's result."""
    step, clock = work[0], time.perf_counter_ns
    samples = []
    stop = clock() + int(seconds * 1e9)
    while True:
        start = clock()
        result = step()
        end = clock()
        samples.append(end - start)
        if end >= stop:
            return samples, result


def turn(works: list[Work], seconds: float, pool: ThreadPoolExecutor) -> dict[str, Any]:
    # The other runtime has had the caches meanwhile.
    sample(works[0], seconds / 10)
    cpu_start, start = time.process_time_ns(), time.perf_counter_ns()
    others = [pool.submit(sample, work, seconds) for work in works[1:]]
    runs = [sample(works[0], seconds), *(it.result() for it in others)]
    cpu_ns, wall_ns = time.process_time_ns() - cpu_start, time.perf_counter_ns() - start
    for (_, check), (_, result) in zip(works, runs, strict=True):
        check(result)
    samples = [it for run, _ in runs for it in run]
    return {"samples_ns": samples, "cpu_ns": cpu_ns, "wall_ns": wall_ns}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("runtime", "work", "device"):
        parser.add_argument(name)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--bytecode")
    parser.add_argument("--threads", type=int, default=1, help="each with a context of its own")
    options, runtime_flags = parser.parse_known_args()

    rt = importlib.import_module(options.runtime)
    row = Row(options.work, options.device, bytecode=options.bytecode)
    if runtime_flags:
        rt.flags.parse_flags(*runtime_flags)
    if options.runtime != "halvik" and row.target == "vulkan":
        use_staging(rt)
    device = rt.get_device(row.device)

    def prepare() -> Work:
        if row.work not in QUEUE_WORK:
            return call(rt, device, Model(options.folder), row.target)
        make, size = QUEUE_WORK[row.work]
        return make(rt, device, size)

    works = [prepare() for _ in range(options.threads)]
    with ThreadPoolExecutor() as pool:
        for line in sys.stdin:
            print(json.dumps(turn(works, float(line), pool)), flush=True)


if __name__ == "__main__":
    main()

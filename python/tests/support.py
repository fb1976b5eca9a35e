"""What several of the test files need."""

import inspect
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import halvik
from tests.e2e.harness.compiler import TARGETS, compile_fixture

LOCAL, USAGE = halvik.MemoryType.DEVICE_LOCAL, halvik.BufferUsage.DEFAULT
FOUR = np.array([1, 2, 3, 4], np.float32)
# Those of JAX's own DLPack tests.
SHAPES = [(), (4,), (3, 4), (2, 3, 4), (3, 1), (1, 4), (2, 1, 4), (0,), (0, 4), (3, 0)]
NUMPY_DTYPES = [
    np.dtype(it)
    for it in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
]

DOUBLE = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&x) { x[id.x] *= 2.0; }
}"""


def compiled(name, uri, *flags):
    return compile_fixture(name, *TARGETS["vulkan" if uri == "vulkan" else "cpu"], *flags)


def with_fences(uri):
    """A module whose `multiply` takes a fence to wait for and one to signal."""
    return compiled("python_later", uri, "--iree-execution-model=async-external")


def on_host(uri):
    return uri.startswith("local")


def placed(array, past=0):
    """A copy whose address is `past` bytes after a multiple of 64."""
    room = np.zeros(array.nbytes + 128, np.uint8)
    start = -room.ctypes.data % 64 + past
    copy = np.ndarray(array.shape, array.dtype, room, start)
    copy[...] = array
    return copy


def sample(shape, dtype):
    values = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape) % 7
    return np.array(values * (1 - 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def same(found, expected):
    """The same shape, dtype and bits."""
    found = found.to_host() if isinstance(found, halvik.DeviceArray) else np.asarray(found)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes(), (found, expected)


def buffer_of(device, array):
    return device.allocator.allocate_buffer_copy(LOCAL, USAGE, device, array)


def read(buffer, dtype=np.uint8):
    return np.frombuffer(buffer.map(), dtype)


# Every core adds threads' stacks, which count as data though they are hardly touched.
MEMORY_CAP = (4 << 30) + (os.cpu_count() or 1) * (256 << 20)


def child(uri, source):
    """What a script prints in a process of its own, which must end cleanly and say nothing else.

    It is given `np`, `rt`, the `device`, and the `path` of the module for it. It and its forks have
    a time limit, and on Linux a cap on their memory.
    """
    start = f"""
        import os, signal, sys, threading, time
        if sys.platform == "linux":
            import resource
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            if not 0 <= hard < {MEMORY_CAP}:
                resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, hard))
        if hasattr(os, "fork"):
            os.register_at_fork(after_in_child=lambda: signal.alarm(60))
        import numpy as np, halvik as rt
        uri, path = {uri!r}, {str(compiled("python", uri))!r}
        device, four = rt.get_device(uri), np.float32([1, 2, 3, 4])
    """
    script = textwrap.dedent(start) + textwrap.dedent(source)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout.split()


def in_child(test):
    """Runs a test that could hang or crash as a `child`, on each driver.

    It may ask for `uri`, `device`, `model` and `tmp_path`.
    """

    def run(uri, tmp_path):
        values = {"model": "rt.load(path, device)", "tmp_path": f"Path({str(tmp_path)!r})"}
        arguments = ", ".join(values.get(it, it) for it in inspect.signature(test).parameters)
        source = f"""
            sys.path[:] = {sys.path!r}
            from pathlib import Path
            from {Path(inspect.getfile(test)).stem} import {test.__name__} as it
            it.body({arguments})
        """
        child(uri, source)

    run.body = test
    return run

"""The stand-in is as strict as the other tests take it to be."""

import ctypes
import os
import signal

import numpy as np
import pytest

from tests.cuda.inside import library
from tests.cuda.inside.library import call, make, new_stream, read, status, take_logged

VALUES = np.arange(1, 5, dtype=np.int32)


@pytest.fixture(autouse=True)
def _start():
    library.start()


def violates(name, *arguments, saying):
    assert status(name, *arguments) != 0
    (violation,) = take_logged("violation")
    assert saying in violation


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_host_cannot_touch_device_memory():
    address = make("cuMemAlloc_v2", 16)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        ctypes.string_at(address, 1)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSEGV


def test_work_runs_only_when_a_wait_covers_it():
    array, other = library.Array(VALUES), new_stream()
    assert not read(array.address, VALUES, other).any()
    library.order(array.stream, other)
    library.write(array.address, -VALUES, array.stream)
    assert read(array.address, VALUES, other).tolist() == VALUES.tolist()


def test_memory_that_queued_work_uses_cannot_be_freed():
    array = library.Array(VALUES)
    violates("cuMemFree_v2", array.address, saying="queued work uses")
    call("cuStreamSynchronize", array.stream)
    call("cuMemFree_v2", array.address)
    violates("cuMemFree_v2", array.address, saying="no [Device, Managed] memory")


def test_contexts_ranges_and_leaks_are_checked():
    stream, result = new_stream(), ctypes.byref(ctypes.c_uint64())
    call("cuCtxPopCurrent_v2", ctypes.byref(first := ctypes.c_uint64()))
    violates("cuMemAlloc_v2", result, 16, saying="no context")
    call("cuCtxPushCurrent_v2", make("cuDevicePrimaryCtxRetain", 1))
    violates("cuStreamSynchronize", stream, saying="another context")
    make("cuMemAlloc_v2", 16)
    violates("cuDevicePrimaryCtxRelease_v2", 1, saying="leaked")

    make("cuDevicePrimaryCtxRetain", 1)
    violates("cuMemsetD8Async", make("cuMemAlloc_v2", 16), 0, 17, 1, saying="no allocation has 17")
    assert status("cuCtxSynchronize") == 700
    call("cuDevicePrimaryCtxRelease_v2", 1)
    call("cuCtxSetCurrent", first.value)

"""What the driver makes of calls that fail, and of a fork."""

import itertools
import os
import re
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import halvik
from tests.cuda.inside import library
from tests.cuda.inside.library import fail, take_logged
from tests.e2e.harness.compiler import TARGETS, compile_fixture

API = Path(__file__).parents[3] / "driver-cuda/src/api.rs"
CALLS = re.findall(r"^    (cu[A-Z]\w+)", API.read_text(), re.MULTILINE)
VALUES = np.arange(1, 9, dtype=np.float32).reshape(4, 2)
# Where one of these fails in a destructor, all that it can do is to leak.
RELEASES = ("Destroy", "Free", "Unload", "Release", "PopCurrent", "PushCurrent", "CtxSync")


def open_second_gpu():
    """Only Halvik holds its context, so closing it checks for leaks and ends a sticky error."""
    return halvik.get_device("cuda://1", cache=False)


def use_everything(module):
    device = open_second_gpu()
    for memory_type in halvik.MemoryType.DEVICE_LOCAL, halvik.MemoryType.HOST_LOCAL:
        array = halvik.asdevicearray(device, VALUES, memory_type=memory_type)
        copy = halvik.from_dlpack(array.__dlpack__(), device, copy=True)
        np.testing.assert_array_equal(copy.to_host(), VALUES)
    halvik.load(module, device).add(copy, VALUES).to_host()


def wait_until_closed():
    """A device that is lost closes on another thread. Gives what has been logged."""
    deadline = time.monotonic() + 60
    while library.status("stand_in_references", 1) > 0:
        assert time.monotonic() < deadline, "the context was never released"
        if {"struck": "cuDevicePrimaryCtxRelease"} in library.peek_log():
            library.call("cuDevicePrimaryCtxRelease_v2", 1)
        time.sleep(0.001)
    return library.take_log()


def error_of(function, *arguments):
    try:
        function(*arguments)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return None


@pytest.mark.parametrize("status", [1, 719])
def test_any_call_can_fail(device, status):
    module, reported = compile_fixture("add", *TARGETS["cuda"]), set()
    for name in CALLS:
        for skipped in itertools.count():
            fail(name, skipped, status)
            # A new thread has no context, so a sticky error can't land in that of the first GPU.
            with ThreadPoolExecutor() as pool:
                message = pool.submit(error_of, use_everything, module).result()
            entries = wait_until_closed()
            violations = [it for it in entries if "violation" in it]
            if fail(None):
                assert (message, violations) == (None, [])
                break
            assert violations == [] or any(it in name for it in RELEASES), name
            if message:
                assert "failed with CUDA_ERROR_" in message, name
                reported.add(name)
            else:
                # A destructor has met it, or a download that was only made ahead of time.
                (launch,) = [it for it in entries if "kernel" in it]
                inputs = [bytes(it["bytes"]) for it in launch["arguments"][:2]]
                assert inputs == [VALUES[:2].tobytes()] * 2, name
    assert {"cuMemAlloc", "cuMemcpyAsync", "cuLaunchKernel", "cuStreamWaitEvent"} <= reported


def test_a_kernels_fault_loses_the_device_and_no_other(device):
    lost = open_second_gpu()
    model = halvik.load(compile_fixture("add", *TARGETS["cuda"]), lost)
    fail("kernel", status=700)
    with pytest.raises(RuntimeError, match="ILLEGAL_ADDRESS"):
        model.add(VALUES, VALUES)
    # The first cause stays, and the driver is not even asked.
    fail("*")
    with pytest.raises(RuntimeError, match=r"ILLEGAL_ADDRESS.*only a new process"):
        lost.allocator.allocate_buffer(
            halvik.MemoryType.DEVICE_LOCAL, halvik.BufferUsage.DEFAULT, 8
        )
    fail(None)
    np.testing.assert_array_equal(halvik.asdevicearray(device, VALUES).to_host(), VALUES)


def test_a_launch_that_is_refused_fails_only_its_call(device):
    model = halvik.load(compile_fixture("add", *TARGETS["cuda"]), device)
    fail("cuLaunchKernel")
    with pytest.raises(RuntimeError, match=r"kernel `add_dispatch.*INVALID_VALUE"):
        model.add(VALUES, VALUES)
    model.add(VALUES, VALUES)
    assert len(take_logged("kernel")) == 1


def test_a_submission_that_fails_midway_keeps_its_memory_until_the_rest_has_run():
    device = open_second_gpu()
    fail("cuMemcpyAsync", skipped=1)
    with pytest.raises(RuntimeError, match="cuMemcpyAsync"):
        halvik.asdevicearray(device, np.ones(5 << 20, np.uint8))
    # The stand-in objects if queued work uses what this frees.
    del device


def test_running_out_of_memory_is_an_error_that_passes(device):
    allocate, kind = device.allocator.allocate_buffer, halvik.MemoryType.DEVICE_LOCAL
    first = allocate(kind, halvik.BufferUsage.DEFAULT, 3 << 30)
    with pytest.raises((MemoryError, RuntimeError), match="OUT_OF_MEMORY"):
        allocate(kind, halvik.BufferUsage.DEFAULT, 3 << 30)
    del first
    assert allocate(kind, halvik.BufferUsage.DEFAULT, 3 << 30).byte_length() == 3 << 30


def test_a_forked_child_is_told_why_it_cannot_use_cuda(device):
    array = halvik.asdevicearray(device, VALUES)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        refusals = 0
        try:
            for use in array.to_host, array.__dlpack__, open_second_gpu:
                with pytest.raises((RuntimeError, BufferError), match="forked"):
                    use()
                refusals += 1
            del array, use
        finally:
            os._exit(refusals)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    np.testing.assert_array_equal(array.to_host(), VALUES)

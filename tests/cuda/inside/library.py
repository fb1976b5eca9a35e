"""Another library that uses the GPU, in the place of CuPy or PyTorch. It knows nothing of Halvik.

Its work stays in its streams until something waits for it, so a missing wait reads old bytes.
"""

import ctypes as c
import functools
import os
from pathlib import Path

import numpy as np

from tests.cuda.stand_in import read_log

CUDA, HOST, MANAGED = 2, 3, 13
LEGACY, PER_THREAD = 1, 2

LOG = Path(os.environ["CUDA_STAND_IN_LOG"])
driver = c.CDLL("libcuda.so.1")
driver.stand_in_fail.restype = c.c_bool


def status(name, *arguments):
    return getattr(driver, name)(*(c.c_uint64(it) if type(it) is int else it for it in arguments))


def call(name, *arguments):
    assert status(name, *arguments) == 0, name


def make(name, *arguments):
    """For a call whose first argument is its result."""
    call(name, c.byref(made := c.c_uint64()), *arguments)
    return made.value


def fail(name, skipped=0, status=1):
    """Plants a fault, or with None takes it back. True if the last one has yet to strike."""
    return driver.stand_in_fail(name and name.encode(), c.c_uint64(skipped), status)


def peek_log():
    return read_log(LOG)


def take_log():
    """What has been logged since the last time."""
    entries = peek_log()
    LOG.write_text("")
    return entries


def take_logged(key):
    """The values of one key. No violation is passed over."""
    entries = take_log()
    assert key == "violation" or not any("violation" in it for it in entries), entries
    return [it[key] for it in entries if key in it]


@functools.cache
def start():
    """Makes GPU 0's context this thread's, for good."""
    call("cuInit", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))


def new_stream():
    return make("cuStreamCreate", 1)


def order(first, second):
    event = make("cuEventCreate", 2)
    call("cuEventRecord", event, first)
    call("cuStreamWaitEvent", second, event, 0)
    call("cuEventDestroy_v2", event)


def write(address, values, stream):
    data = values.tobytes()
    call("cuMemcpyHtoDAsync_v2", address, data, len(data), stream)


def read_later(address, like, stream):
    """Queues a read of an array like this one. The function that it returns waits for that."""
    staging = make("cuMemHostAlloc", like.nbytes, 0)
    call("cuMemcpyAsync", staging, address, like.nbytes, stream)

    def finish():
        call("cuStreamSynchronize", stream)
        data = c.string_at(staging, like.nbytes)
        call("cuMemFreeHost", staging)
        return np.frombuffer(data, like.dtype).reshape(like.shape)

    return finish


def read(address, like, stream):
    return read_later(address, like, stream)()


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    )


class Legacy(c.Structure):
    _fields_ = (("tensor", Tensor), ("context", c.c_void_p), ("deleter", Deleter))


NAMES = {Versioned: b"dltensor_versioned", Legacy: b"dltensor"}
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
pointer_in = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)
lent = {}
"""What each capsule that hasn't been deleted keeps alive."""


@Deleter
def delete(address):
    del lent[address]


def inside(capsule):
    """The struct in a capsule, which is valid while the capsule lives."""
    form = Versioned if "versioned" in repr(capsule) else Legacy
    return form.from_address(pointer_in(capsule, NAMES[form]))


class Array:
    """A `view` of `base`, in new memory that its stream has yet to write."""

    def __init__(self, base, view=lambda it: it, *, kind=CUDA, stream=None, is_read_only=False):
        allocate = {CUDA: "cuMemAlloc_v2", HOST: "cuMemHostAlloc", MANAGED: "cuMemAllocManaged"}
        self.values, self.stream = view(base), stream or new_stream()
        self.place, self.is_read_only, self.address = (kind, 0), is_read_only, 0
        if self.values.size:
            start = make(allocate[kind], base.nbytes, 1)
            write(start, base, self.stream)
            self.address = start + self.values.ctypes.data - base.ctypes.data

    def capsule(self, form):
        values, rank = self.values, self.values.ndim
        shape = (c.c_int64 * rank)(*values.shape)
        strides = (c.c_int64 * rank)(*(it // values.itemsize for it in values.strides))
        code = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[values.dtype.kind]
        tensor = Tensor(
            self.address, self.place, rank, code, values.itemsize * 8, 1, shape, strides
        )
        managed = form(tensor=tensor, deleter=delete)
        if form is Versioned:
            managed.version, managed.flags = (1, 1), self.is_read_only
        lent[c.addressof(managed)] = self, managed
        return new_capsule(c.addressof(managed), NAMES[form], None)


class WithDLPack(Array):
    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device == (1, 0):
            return read(self.address, self.values, self.stream).__dlpack__(max_version=max_version)
        assert stream is None or self.place[0] != HOST
        order(self.stream, stream or LEGACY)
        return self.capsule(Versioned if max_version else Legacy)


class WithOldDLPack(WithDLPack):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class WithInterface(Array):
    @functools.cached_property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.values.shape,
            "typestr": self.values.dtype.str,
            "strides": self.values.__array_interface__["strides"],
            "data": (self.address, self.is_read_only),
            "stream": self.stream,
        }

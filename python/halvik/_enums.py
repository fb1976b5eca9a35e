"""The enumerations. Their values are IREE's, since compiled modules pass them."""

import enum
from typing import Any

import numpy as np

from halvik import _native


class _Named(enum.IntEnum):
    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    __str__ = __repr__


class MemoryType(_Named):
    """Where a buffer lives, and who can see it."""

    NONE = 0
    OPTIMAL = 1
    HOST_VISIBLE = 1 << 1
    HOST_COHERENT = 1 << 2
    HOST_CACHED = 1 << 3
    HOST_LOCAL = 1 << 6 | HOST_VISIBLE | HOST_COHERENT
    DEVICE_VISIBLE = 1 << 4
    DEVICE_LOCAL = 1 << 5 | DEVICE_VISIBLE


class BufferUsage(_Named):
    """What a buffer may be used for."""

    NONE = 0
    TRANSFER_SOURCE = 1
    TRANSFER_TARGET = 1 << 1
    TRANSFER = TRANSFER_SOURCE | TRANSFER_TARGET
    DISPATCH_INDIRECT_PARAMETERS = 1 << 8
    DISPATCH_UNIFORM_READ = 1 << 9
    DISPATCH_STORAGE_READ = 1 << 10
    DISPATCH_STORAGE_WRITE = 1 << 11
    DISPATCH_STORAGE = DISPATCH_STORAGE_READ | DISPATCH_STORAGE_WRITE
    DISPATCH_IMAGE_READ = 1 << 12
    DISPATCH_IMAGE_WRITE = 1 << 13
    DISPATCH_IMAGE = DISPATCH_IMAGE_READ | DISPATCH_IMAGE_WRITE
    SHARING_EXPORT = 1 << 16
    SHARING_REPLICATE = 1 << 17
    SHARING_CONCURRENT = 1 << 18
    SHARING_IMMUTABLE = 1 << 19
    MAPPING_SCOPED = 1 << 24
    MAPPING_PERSISTENT = 1 << 25
    MAPPING_OPTIONAL = 1 << 26
    MAPPING_ACCESS_RANDOM = 1 << 27
    MAPPING_ACCESS_SEQUENTIAL_WRITE = 1 << 28
    MAPPING = MAPPING_SCOPED | MAPPING_ACCESS_RANDOM
    DEFAULT = TRANSFER | DISPATCH_STORAGE


class MemoryAccess(_Named):
    """What may be done with a buffer's contents."""

    NONE = 0
    READ = 1
    WRITE = 1 << 1
    DISCARD = 1 << 2
    DISCARD_WRITE = DISCARD | WRITE
    UNALIGNED = 1 << 4
    ALL = READ | WRITE | DISCARD


class BufferCompatibility(_Named):
    """What an allocator could do with a buffer."""

    NONE = 0
    ALLOCATABLE = 1
    IMPORTABLE = 1 << 1
    EXPORTABLE = 1 << 2
    QUEUE_TRANSFER = 1 << 10
    QUEUE_DISPATCH = 1 << 11


class HalElementType(_Named):
    """The type of a tensor's elements: a family in the top byte, and the bits in the lowest."""

    NONE = 0
    OPAQUE_8 = 8
    OPAQUE_16 = 16
    OPAQUE_32 = 32
    OPAQUE_64 = 64
    BOOL_8 = 0x13 << 24 | 8
    INT_4 = 0x10 << 24 | 4
    INT_8 = 0x10 << 24 | 8
    INT_16 = 0x10 << 24 | 16
    INT_32 = 0x10 << 24 | 32
    INT_64 = 0x10 << 24 | 64
    SINT_4 = 0x11 << 24 | 4
    SINT_8 = 0x11 << 24 | 8
    SINT_16 = 0x11 << 24 | 16
    SINT_32 = 0x11 << 24 | 32
    SINT_64 = 0x11 << 24 | 64
    UINT_4 = 0x12 << 24 | 4
    UINT_8 = 0x12 << 24 | 8
    UINT_16 = 0x12 << 24 | 16
    UINT_32 = 0x12 << 24 | 32
    UINT_64 = 0x12 << 24 | 64
    FLOAT_16 = 0x21 << 24 | 16
    FLOAT_32 = 0x21 << 24 | 32
    FLOAT_64 = 0x21 << 24 | 64
    BFLOAT_16 = 0x22 << 24 | 16
    COMPLEX_64 = 0x23 << 24 | 64
    COMPLEX_128 = 0x23 << 24 | 128
    FLOAT_8_E5M2 = 0x24 << 24 | 8
    FLOAT_8_E4M3_FN = 0x25 << 24 | 8
    FLOAT_8_E5M2_FNUZ = 0x26 << 24 | 8
    FLOAT_8_E4M3_FNUZ = 0x27 << 24 | 8
    FLOAT_8_E8M0_FNU = 0x28 << 24 | 8

    @staticmethod
    def map_to_dtype(element_type: int) -> np.dtype[Any]:
        """Its NumPy dtype. Raises ValueError if it has none."""
        return _native.dtype_of(element_type)

    @staticmethod
    def is_byte_aligned(element_type: int) -> bool:
        """Whether an element takes whole bytes."""
        return element_type % 8 == 0

    @staticmethod
    def dense_byte_count(element_type: int) -> int:
        """The bytes that one element takes, rounded up."""
        return ((element_type & 0xFF) + 7) // 8


class Linkage(enum.Enum):
    """How a module knows a function."""

    INTERNAL = 0
    IMPORT = 1
    EXPORT = 2
    IMPORT_OPTIONAL = 3
    EXPORT_OPTIONAL = 4


class SemaphoreCompatibility(enum.IntFlag):
    """Who can wait for a semaphore, and signal it."""

    NONE = 0
    HOST_WAIT = 1
    DEVICE_WAIT = 2
    HOST_SIGNAL = 4
    DEVICE_SIGNAL = 8
    HOST_ONLY = HOST_WAIT | HOST_SIGNAL
    DEVICE_ONLY = DEVICE_WAIT | DEVICE_SIGNAL
    ALL = HOST_ONLY | DEVICE_ONLY


class ExternalTimepointType(enum.IntFlag):
    """The kind of another API's event."""

    NONE = 0
    ASYNC_PRIMITIVE = 1
    CUDA_EVENT = 2
    HIP_EVENT = 3


class ExternalTimepointFlags(enum.IntFlag):
    """The options of such an event, of which there are none."""

    NONE = 0

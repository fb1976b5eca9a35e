"""Reads and writes `__cuda_array_interface__`, version 3."""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from halvik._errors import DLPackError

_LEGACY_DEFAULT_STREAM = 1


class Description(NamedTuple):
    """An array in CUDA's memory, as the native import takes it."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In elements."""
    dtype: np.dtype[Any]
    is_read_only: bool
    stream: int | None


def read(interface: Mapping[str, Any]) -> Description:
    """Checks another library's interface."""
    try:
        version, (address, is_read_only) = operator.index(interface["version"]), interface["data"]
        shape, dtype = (
            tuple(map(operator.index, interface["shape"])),
            np.dtype(interface["typestr"]),
        )
        address, strides = operator.index(address or 0), interface.get("strides")
        steps = (
            [] if strides is None else list(zip(shape, map(operator.index, strides), strict=True))
        )
        # Before version 3 nothing says where the work is, and the default stream is the custom.
        stream = interface.get("stream") if version >= 3 else _LEGACY_DEFAULT_STREAM
        stream = None if stream is None else operator.index(stream)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"__cuda_array_interface__ is malformed: {error!r}") from error
    if address < 0 or min(shape, default=0) < 0:
        raise ValueError("__cuda_array_interface__ has a negative address or dimension")
    if any(abs(it) >= 1 << 63 for it in (address, *shape, *(step for _, step in steps))):
        raise ValueError("__cuda_array_interface__ has a number that is too large")
    if stream is not None and stream < 1:
        raise ValueError(f"__cuda_array_interface__ has stream {stream}, which it doesn't allow")
    if version > 3:
        raise DLPackError(f"__cuda_array_interface__ has version {version}, but only 3 is known")
    if interface.get("mask") is not None:
        raise DLPackError("a masked array can't be imported")
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise DLPackError(f"elements of type {dtype.str} can't be imported")
    if 0 not in shape and any(size > 1 and step % dtype.itemsize for size, step in steps):
        raise DLPackError(f"the strides {strides} are not whole elements of {dtype}")
    strides = None if strides is None else tuple(step // dtype.itemsize for _, step in steps)
    return Description(address, shape, strides, dtype, bool(is_read_only), stream)


def write(array: Any) -> dict[str, Any]:
    """The interface of a `DeviceArray`. Where it can have none, this raises `AttributeError`."""
    if array.__dlpack_device__()[0] not in (2, 3, 13):
        raise AttributeError(
            "__cuda_array_interface__ is only defined for CUDA and ROCm GPU buffers. This array "
            f"is on {array.device.uri}; exchange it through DLPack."
        )
    dtype = array.dtype
    # The types of ml_dtypes have no typestr of their own.
    exported = array._export_pointer() if dtype.isbuiltin == 1 else None
    if exported is None:
        raise AttributeError(
            f"__cuda_array_interface__ is not supported for this array of {dtype}, whose memory "
            "holds elements that it has no name for; exchange it through DLPack."
        )
    address, is_read_only = exported
    return {
        "version": 3,
        "shape": tuple(array.shape),
        "typestr": dtype.str,
        "strides": None,
        "data": (address if array.size else 0, is_read_only),
        "stream": array.device.stream,
    }

"""Parameters as NumPy arrays, and IRPA archives of them."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halvik._enums import HalElementType
from halvik._native import ParameterIndex, ParameterIndexEntry, element_type_of

__all__ = [
    "SplatValue",
    "parameter_index_add_numpy_ndarray",
    "parameter_index_entry_as_numpy_flat_ndarray",
    "parameter_index_entry_as_numpy_ndarray",
    "save_archive_file",
]


class SplatValue:
    """One element, as a NumPy scalar or an array, repeated `count` times or to fill that shape."""

    def __init__(self, pattern: Any, count: int | Sequence[int]) -> None:
        if np.size(pattern) != 1:
            raise ValueError("SplatValue requires an array of a single element")
        self.pattern = pattern
        self.total_length: int = math.prod(np.atleast_1d(count).tolist()) * pattern.itemsize

    def __repr__(self) -> str:
        return f"SplatValue({self.pattern} of {self.total_length})"


def save_archive_file(entries: Mapping[str, Any], file_path: str | os.PathLike[str]) -> None:
    """Writes an IRPA file of splats and of objects' bytes, with no types or shapes."""
    index = ParameterIndex()
    for key, value in entries.items():
        if isinstance(value, SplatValue):
            index.add_splat(key, value.pattern, value.total_length)
        else:
            index.add_buffer(key, value)
    index.create_archive_file(file_path)


def _is_storable(dtype: np.dtype[Any]) -> bool:
    """NumPy gives a narrow element a whole byte, which is not how a program reads it."""
    element_type = element_type_of(dtype)
    return element_type is not None and HalElementType.is_byte_aligned(element_type)


def parameter_index_add_numpy_ndarray(
    index: ParameterIndex, name: str, array: NDArray[Any]
) -> None:
    """Adds an array, with metadata that gives its dtype and shape."""
    import json

    dtype = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
    if not _is_storable(dtype):
        raise KeyError(f"Numpy dtype {dtype} not found among the element types of whole bytes.")
    about = {
        "class_name": type(dtype).__name__,
        "is_complex": dtype.kind == "c",
        "is_floating_point": "float" in dtype.name,
        "is_signed": dtype.kind == "i",
        "itemsize": dtype.itemsize,
    }
    fields = {"type": "Tensor", "dtype": dtype.name, "shape": array.shape, "dtype_desc": about}
    metadata = f"TENSORv0:{json.dumps(fields)}"
    index.add_buffer(name, np.ascontiguousarray(array, dtype), metadata=metadata)


def parameter_index_entry_as_numpy_flat_ndarray(
    index_entry: ParameterIndexEntry,
) -> NDArray[np.uint8]:
    """An entry's bytes, or the pattern of a splat."""
    data = index_entry.splat_pattern if index_entry.is_splat else index_entry.file_view
    return np.frombuffer(data, np.uint8)


def parameter_index_entry_as_numpy_ndarray(index_entry: ParameterIndexEntry) -> NDArray[Any]:
    """An entry, with the dtype and shape that its file or its metadata gives it."""
    if index_entry._tensor_type is None:
        raise ValueError(f"the parameter {index_entry.key!r} has no metadata of a tensor")
    name, shape = index_entry._tensor_type
    if name.startswith(("bfloat", "float8", "complex32")):
        import ml_dtypes  # noqa: F401
    if name not in np.sctypeDict or not _is_storable(np.dtype(name)):
        raise ValueError(f"Unsupported dtype {name!r} for parameter entry {index_entry.key!r}")
    flat = parameter_index_entry_as_numpy_flat_ndarray(index_entry)
    if index_entry.is_splat:
        flat = np.tile(flat, index_entry.length // flat.size)
    return flat.view(name).reshape(shape)

"""NumPy's dtypes, by the names that IREE gives them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from halvik import _native
from halvik._enums import HalElementType


class DTypeInfo(NamedTuple):
    """One of NumPy's own dtypes, with its name there, in MLIR and in the HAL."""

    dtype: np.dtype[Any]
    name: str
    abi_type: str
    hal_type: HalElementType

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def is_floating_point(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def is_signed(self) -> bool:
        """Whether it is a signed integer."""
        return self.dtype.kind == "i"


def map_dtype_to_hal_element_type(dtype: Any) -> HalElementType | None:
    """The element type of a dtype, those of `ml_dtypes` included, or None."""
    try:
        return HalElementType(_native.element_type_of(np.dtype(dtype)) or -1)
    except (TypeError, ValueError):
        return None


def _describe(dtype: np.dtype[Any]) -> DTypeInfo:
    bits = dtype.itemsize * 8
    abi_types = {"b": "i1", "f": f"f{bits}", "c": f"complex<f{bits // 2}>"}
    hal_type = HalElementType(_native.element_type_of(dtype) or 0)
    return DTypeInfo(dtype, dtype.name, abi_types.get(dtype.kind, f"i{bits}"), hal_type)


# MLIR's integers have no sign, and stand for the signed ones, which come first.
_CODES = "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 ?"
_INFOS = [_describe(np.dtype(code)) for code in _CODES.split()]

DTYPE_TO_ABI_TYPE: dict[np.dtype[Any], str] = {info.dtype: info.abi_type for info in _INFOS}


def _first(infos: Iterable[DTypeInfo], what: str) -> DTypeInfo:
    for info in infos:
        return info
    raise KeyError(f"{what} not found.")


def map_dtype_to_dtype_info(dtype: DTypeLike) -> DTypeInfo:
    """Raises KeyError for a dtype that isn't NumPy's own."""
    return _first((it for it in _INFOS if it.dtype == np.dtype(dtype)), f"Numpy dtype {dtype}")


def map_name_to_dtype_info(name: str) -> DTypeInfo:
    """By a name such as `float32`."""
    return _first((it for it in _INFOS if it.name == name), f"Numpy dtype name {name!r}")


def map_abi_type_to_dtype_info(abi_type: str) -> DTypeInfo:
    """By a name such as `f32`."""
    return _first((it for it in _INFOS if it.abi_type == abi_type), f"ABI type {abi_type!r}")

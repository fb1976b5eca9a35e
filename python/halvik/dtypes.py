"""NumPy's dtypes, by the names that IREE gives them."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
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


_ML_NAMES = """
    bfloat16 complex32 float4_e2m1fn float6_e2m3fn float6_e3m2fn float8_e3m4 float8_e4m3
    float8_e4m3b11fnuz float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
    int2 int4 uint2 uint4
"""


class _DeferredName(str):
    """A key of `np.sctypeDict` that gives way to the one of `ml_dtypes` when it is looked up.

    The key does this and not its value, because the import adds to that table, and `numpy.ma` and
    others convert each value as they loop over it. A lookup starts again if the table changes.
    """

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if str.__eq__(self, other) is True:
            # If this lookup is by `ml_dtypes` itself, the import returns at once.
            import ml_dtypes  # noqa: F401

            if any(key is self for key in list(np.sctypeDict)):
                del np.sctypeDict[self]
        # So a copy of the table has no such name, rather than the wrong type for it.
        return False


def _offer_ml_dtypes() -> None:
    """Lets `np.dtype("bfloat16")` work, as it does once `iree.runtime` is imported.

    Importing `ml_dtypes` takes several times as long as NumPy.
    """
    if "ml_dtypes" not in sys.modules and find_spec("ml_dtypes"):
        taken = set(map(str, np.sctypeDict))
        names = (name for name in _ML_NAMES.split() if name not in taken)
        np.sctypeDict.update({_DeferredName(name): np.void for name in names})


_offer_ml_dtypes()

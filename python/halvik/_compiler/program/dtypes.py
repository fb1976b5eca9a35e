"""Element types: how each is computed, stored in a buffer, and shown to a caller."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes  # noqa: F401 (NumPy knows the narrow types by name once it is imported)
import numpy as np

from halvik._compiler.errors import UnsupportedError


@dataclass(frozen=True)
class DType:
    name: str
    """NumPy's name for it."""
    kind: str
    """`f`, `i`, `u` or `b`, as in NumPy."""
    bits: int
    abi: str
    """MLIR's name for it, in an argument or a result."""

    def __str__(self) -> str:
        return self.name

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype("int64" if self.name == "index" else self.name)

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def computed(self) -> "DType":
        """The type that arithmetic on it has."""
        if self.is_float:
            return F64 if self.bits == 64 else F32
        return self if self.bits >= 8 or self is BOOL else (I8 if self.kind == "i" else U8)

    @property
    def stored(self) -> "DType":
        """The type that a buffer of it has. Every target has these, or they are emulated."""
        if self.is_float and self not in (F16, F32, F64):
            return U16 if self.bits == 16 else U8
        return U8 if self is BOOL else self if self.is_float else self.computed

    @property
    def mlir(self) -> str:
        """MLIR's name for it in arithmetic, where integers have no sign."""
        return self.abi.removeprefix("u")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest of an integer type."""
        least = -(1 << self.bits - 1) if self.kind == "i" else 0
        return least, least + (1 << self.bits) - 1


BOOL = DType("bool", "b", 1, "i1")
I8, I16, I32, I64 = (DType(f"int{bits}", "i", bits, f"i{bits}") for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (DType(f"uint{bits}", "u", bits, f"ui{bits}") for bits in (8, 16, 32, 64))
F16, F32, F64 = (DType(f"float{bits}", "f", bits, f"f{bits}") for bits in (16, 32, 64))
BF16 = DType("bfloat16", "f", 16, "bf16")
INDEX = DType("index", "i", 64, "index")
"""A position in a tensor. On a GPU it has only 32 bits."""

_ALL = [
    *(BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16),
    *(DType(f"int{bits}", "i", bits, f"i{bits}") for bits in (2, 4)),
    *(DType(f"uint{bits}", "u", bits, f"ui{bits}") for bits in (2, 4)),
    DType("float8_e3m4", "f", 8, "f8E3M4"),
    DType("float8_e4m3", "f", 8, "f8E4M3"),
    DType("float8_e4m3b11fnuz", "f", 8, "f8E4M3B11FNUZ"),
    DType("float8_e4m3fn", "f", 8, "f8E4M3FN"),
    DType("float8_e4m3fnuz", "f", 8, "f8E4M3FNUZ"),
    DType("float8_e5m2", "f", 8, "f8E5M2"),
    DType("float8_e5m2fnuz", "f", 8, "f8E5M2FNUZ"),
    DType("float4_e2m1fn", "f", 4, "f4E2M1FN"),
]
BY_NAME = {it.name: it for it in _ALL}
BY_ABI = {it.abi: it for it in _ALL}


def of_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.name not in BY_NAME:
        name = "string" if dtype.kind in "OSU" else dtype.name
        raise UnsupportedError(f"tensors of {name} are not supported")
    return BY_NAME[dtype.name]

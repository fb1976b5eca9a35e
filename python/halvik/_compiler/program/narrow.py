"""Converts between the type that an element is computed in and the bits that a buffer holds.

The narrow floats are converted with integer arithmetic, which every target has.
"""

from typing import Any

import ml_dtypes
import numpy as np

from halvik._compiler.program.dtypes import BF16, BOOL, F16, F32, I32, U8, U16, DType
from halvik._compiler.program.scalar import Scalar, apply, make, maximum, minimum, select


def decode(bits: Scalar, dtype: DType) -> Scalar:
    """The value of a stored element."""
    if dtype is BF16:
        return (bits.to(I32) << 16).bits_as(F32)
    if not dtype.is_float or dtype.bits >= 16:
        return bits.to(dtype)
    info, code = _facts(dtype), bits.to(I32)
    sign = 1 << dtype.bits - 1
    magnitude = code & (sign - 1)
    field = maximum(magnitude >> info.nmant, 1) - 1
    fraction = magnitude - (field << info.nmant)
    value = fraction.to(F32) * _power_of_two(field + (info.minexp - info.nmant))
    if dtype.bits == 8:
        value = select(magnitude > _code(info.max, dtype), np.nan, value)
    if _has_infinity(dtype):
        value = select(magnitude.equals(_code(np.inf, dtype)), np.inf, value)
    value = select(code >= sign, -value, value)
    return select(code.equals(sign), np.nan, value) if _lacks_negative_zero(dtype) else value


def encode(value: Scalar, dtype: DType, saturate: bool = False) -> Scalar:
    """The stored element that is nearest to a value. Ties go to the even one."""
    if dtype is F16:
        return make("convert", F16, (value,))
    if dtype is BF16:
        word = value.bits_as(I32)
        nearest = (word + (word >> 16 & 1) + 0x7FFF) >> 16
        return select(value.equals(value), nearest, 0x7FC0).to(U16)
    if not dtype.is_float or dtype.bits > 16:
        return value.to(dtype.stored)
    info, word = _facts(dtype), value.bits_as(I32)
    sign, largest = 1 << dtype.bits - 1, _code(info.max, dtype)
    magnitude = minimum(abs(value), 2.0 * float(info.max))
    exponent = maximum((magnitude.bits_as(I32) >> 23 & 0xFF) - 127, info.minexp)
    steps = apply("roundeven", magnitude * _power_of_two(info.nmant - exponent))
    code = ((exponent - info.minexp) << info.nmant) + steps.to(I32)
    code = minimum(code, largest if saturate or dtype.bits == 4 else largest + 1)
    is_negative = (word < 0) & (code > 0) if _lacks_negative_zero(dtype) else word < 0
    code = select(is_negative, code | sign, code)
    return select(value.equals(value), code, _code(np.nan, dtype)).to(U8)


def converted(value: Scalar, dtype: DType, saturate: bool = False) -> Scalar:
    """A value of any type as the one that `dtype` would hold."""
    value = value.to(dtype)
    if dtype is dtype.computed or dtype is BOOL:
        return value
    if dtype.is_integer:
        return value << 8 - dtype.bits >> 8 - dtype.bits
    return decode(encode(value, dtype, saturate), dtype)


def _facts(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]


def _power_of_two(exponent: Scalar) -> Scalar:
    return ((exponent + 127) << 23).bits_as(F32)


def _code(value: float, dtype: DType) -> int:
    with np.errstate(all="ignore"):
        return int(np.array(value).astype(dtype.numpy).view(np.uint8))


def _has_infinity(dtype: DType) -> bool:
    return "fn" not in dtype.name


def _lacks_negative_zero(dtype: DType) -> bool:
    return dtype.name.endswith("uz")

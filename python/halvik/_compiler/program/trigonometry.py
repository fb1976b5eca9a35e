"""Sines and arctangents that are right to a few last bits, for any argument and on any target.

The compiler's own lose their digits far from zero, and it has none for float64.
"""

import functools
import math

import numpy as np

from halvik._compiler.program import scope
from halvik._compiler.program.dtypes import F64, I32, I64, INDEX, DType
from halvik._compiler.program.elementary import (
    is_infinite,
    is_nan,
    is_negative,
    polynomial,
    with_sign_of,
)
from halvik._compiler.program.scalar import Scalar, known, maximum, minimum, select
from halvik._compiler.program.tensor import Tensor, constant

_DIGITS = 7
"""Of half a significand each. They leave a whole one after the worst cancellation that there is."""
_PI_BITS = 1400


@functools.cache
def _pi() -> int:
    """Times `2 ** _PI_BITS`, by Machin's formula."""

    def arctangent(n: int) -> int:
        powers = range(1, _PI_BITS // 2, 2)
        return sum((-1) ** (it // 2) * ((1 << _PI_BITS) // (it * n**it)) for it in powers)

    return 16 * arctangent(5) - 4 * arctangent(239)


def _turns(dtype: DType, width: int, integer: DType) -> Tensor:
    """For each exponent from -1 up, the digits of the part of a turn that a last bit is worth."""
    tables, facts = scope.program().tables, np.finfo(dtype.numpy)
    if ("turns", dtype) not in tables:
        shifts = (
            _PI_BITS + it - facts.nmant + width * _DIGITS for it in range(-1, facts.maxexp + 1)
        )
        turns = ((1 << it) // (2 * _pi()) for it in shifts)
        digits = [[it >> width * at & (1 << width) - 1 for at in range(_DIGITS)] for it in turns]
        tables["turns", dtype] = constant(digits, integer)
    table: Tensor = tables["turns", dtype]
    return table


def _reduced(x: Scalar) -> tuple[Scalar, Scalar]:
    """The nearest number of quarter turns in `abs(x)`, modulo 4, and the angle that is left."""
    integer, width = (I64, 27) if x.dtype is F64 else (I32, 12)
    facts, bits, mask = np.finfo(x.dtype.numpy), abs(x).bits_as(integer), (1 << width) - 1
    row = maximum((bits >> facts.nmant) - (facts.maxexp - 2), 0).to(INDEX)
    table = _turns(x.dtype, width, integer)
    significand = bits & (1 << facts.nmant) - 1 | 1 << facts.nmant
    low, high, carry, digits = significand & mask, significand >> width, known(0, integer), []
    for turn in (table.near([row, at]) for at in range(_DIGITS)):
        column = carry + low * turn
        digits.append(column & mask)
        carry = (column >> width) + high * turn
    quarters = digits[-1] + (1 << width - 3) >> width - 2
    rest = (digits.pop() - (quarters << width - 2)).to(x.dtype)
    for digit in reversed(digits):
        rest = rest * 2.0**width + digit.to(x.dtype)
    rest = select(abs(x) < math.inf, rest * math.ldexp(math.tau, -width * _DIGITS), math.nan)
    is_near = abs(x) < math.pi / 4
    return select(is_near, 0, quarters.to(I32)), select(is_near, abs(x), rest)


def sine_and_cosine(x: Scalar) -> tuple[Scalar, Scalar]:
    (quarters, rest), terms = _reduced(x), range(10 if x.dtype is F64 else 6)
    odd, even = ([(-1) ** it / math.factorial(2 * it + start) for it in terms] for start in (1, 0))
    near, far = rest * polynomial(rest * rest, odd), polynomial(rest * rest, even)

    def sine(quarters: Scalar) -> Scalar:
        value = select((quarters & 1).equals(0), near, far)
        return select((quarters & 2).equals(0), value, -value)

    return with_sign_of(x, sine(quarters)), sine(quarters + 1)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    small, large = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    ratio = select(is_infinite(small), 1, select(large.equals(0), 0, small / large))
    is_steep = ratio > math.tan(math.pi / 8)
    ratio = select(is_steep, (ratio - 1) / (ratio + 1), ratio)
    series = [(-1) ** it / (2 * it + 1) for it in range(21 if x.dtype is F64 else 9)]
    angle = ratio * polynomial(ratio * ratio, series)
    angle = select(is_steep, angle + math.pi / 4, angle)
    angle = select(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = with_sign_of(y, select(is_negative(x), math.pi - angle, angle))
    return select(is_nan(x) | is_nan(y), math.nan, angle)

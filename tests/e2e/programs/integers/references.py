"""Integer arithmetic, above all on negative numbers."""

import numpy as np

from tests.e2e.harness.cases import case
from tests.e2e.harness.inputs import divisors, ints


def truncating(a, b):
    """The quotient and remainder of a division that rounds towards zero."""
    rest = np.fmod(a, b)
    return (a - rest) // b, rest


@case(ints(37, low=-1000, high=1000), divisors(37))
def signed_division(a, b):
    return *truncating(a, b), a // b, -(-a // b)


@case(ints(20, dtype=np.int8), divisors(20, dtype=np.int8))
def signed_division_i8(a, b):
    return truncating(a, b)


@case(ints(64), ints(64))
def signed_extremes(a, b):
    return np.minimum(a, b), np.maximum(a, b), np.abs(a)


@case(ints(10, dtype=np.int16), ints(10, dtype=np.int16))
def signed_extremes_i16(a, b):
    return np.minimum(a, b), np.maximum(a, b)


@case(ints(33, low=-2, high=2), ints(33, low=-2, high=2))
def signed_comparisons(a, b):
    return a == b, a != b, a < b, a <= b, a > b, a >= b


@case(ints(33, low=-2, high=2), ints(33, low=-2, high=2))
def unsigned_comparisons(a, b):
    a, b = a.view(np.uint32), b.view(np.uint32)
    return a < b, a <= b, a > b, a >= b


@case(ints(37), divisors(37))
def unsigned_arithmetic(a, b):
    a, b = a.view(np.uint32), b.view(np.uint32)
    return tuple(r.view(np.int32) for r in (a // b, a % b, np.minimum(a, b), np.maximum(a, b)))


@case(ints(41), ints(41, low=0, high=31))
def shifts(a, n):
    return a << n, a >> n, (a.view(np.uint32) >> n.view(np.uint32)).view(np.int32)


@case(ints(24, low=-300, high=3000), ints(24))
def bitwise(a, b):
    zeros = [32 - int(bits).bit_length() for bits in a.view(np.uint32)]
    return a & b, a | b, a ^ b, np.int32(zeros)


@case(ints(19), ints(19))
def wrapping(a, b):
    return a + b, a - b, a * b


@case(ints(12), ints(12))
def wide_products(a, b):
    x, y = a.view(np.uint32).astype(np.uint64), b.view(np.uint32).astype(np.uint64)
    signed = a.astype(np.int64) * b
    return x + y >= 2**32, (x * y >> 32).astype(np.int32), (signed >> 32).astype(np.int32)


@case(ints(30, low=-60, high=60))
def clamp_and_negate(a):
    return np.clip(a, -20, 35), -a


@case(ints(48))
def division_by_constants(a):
    return truncating(a, 8)[0], *truncating(a, -7)


@case(ints(8, 64), divisors(8, 64))
def signed_vectors(a, b):
    return *truncating(a, b), a // b, np.minimum(a, b), np.maximum(a, b), np.abs(a)


@case(ints(8, 64), ints(8, 64, low=0, high=31))
def vector_shifts(a, n):
    return shifts(a, n)[1:]


@case(ints(24, dtype=np.int8), ints(24, low=0, high=7, dtype=np.int8))
def signed_bytes(a, n):
    return a >> n, np.minimum(a, n), np.maximum(a, n), a < n


@case(ints(12, dtype=np.int16), ints(12, low=1, high=15, dtype=np.int16))
def signed_shorts(a, n):
    return *truncating(a, n), a >> n, a > n

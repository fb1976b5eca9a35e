"""Unusual, empty and dynamic shapes."""

import numpy as np

from tests.e2e.harness.cases import case
from tests.e2e.harness.inputs import divisors, floats, ints


@case(floats(), floats())
def rank_zero(a, b):
    return a + b


@case(floats(2, 1, 3, 2, 1, 5), floats(2, 1, 3, 2, 1, 5))
def rank_six(a, b):
    return a - b


@case(floats(0, 5), floats(0, 5))
def empty(a, b):
    return a + b


@case(floats(3, 5), floats(3, 5))
@case(floats(0, 5), floats(0, 5))
@case(floats(130, 257), floats(130, 257))
def dynamic_matrix(a, b):
    return a * b


@case(ints(1, dtype=np.int8), ints(1, dtype=np.int8))
@case(ints(1031, dtype=np.int8), ints(1031, dtype=np.int8))
def dynamic_bytes(a, b):
    return a - b


@case(ints(77), divisors(77))
def dynamic_signed(a, b):
    return (a - np.fmod(a, b)) // b, np.fmod(a, b)


@case(floats(5, 19))
@case(floats(4, 0))
def dynamic_row_sums(a):
    return a.sum(axis=1)


@case(floats(7, 18), floats(18, 33))
@case(floats(1, 1), floats(1, 1))
def dynamic_matmul(a, b):
    return a @ b


@case(ints(3, dtype=np.int16), ints(4, dtype=np.int16))
@case(ints(0, dtype=np.int16), ints(5, dtype=np.int16))
def dynamic_concat(a, b):
    return np.concatenate([a, b])


@case(ints(4, 3, 2))
def flatten(a):
    return a.reshape(-1)


@case(100)
@case(0)
def iota(count):
    return np.arange(count, dtype=np.int32)


@case(ints(4_500_001))
def many_workgroups(a):
    return a + np.arange(a.size, dtype=np.int32)


@case(ints(), np.array([0, 2**25 - 1, 2**25, 2**25 + 1, 40_000_003, 49_999_999], np.int32))
def large_binding(seed, places):
    return seed ^ places

"""Globals, initialisers, constants and fills."""

import numpy as np

from tests.e2e.harness.cases import case, program
from tests.e2e.harness.inputs import floats, ints

AT_LOAD_TIME = ("--iree-opt-const-eval=false",)


@case(floats(4))
def mutable_globals(a):
    return np.float32([1, 2, 3, 4]) + 3 * a, np.int32(13)


@program(targets={"cpu": AT_LOAD_TIME, "vulkan": AT_LOAD_TIME, "cuda": AT_LOAD_TIME})
@case(ints(20))
def initializer(a):
    return a + np.arange(20, dtype=np.int32) ** 2


@case(ints(1_000_000))
def large_constant(a):
    return a + np.arange(a.size, dtype=np.int32) ** 2


@case(ints(3, 4), ints(4))
def constant_accumulator(a, b):
    return a @ b + np.int32([1, 2, 3])


@case()
def constants_returned():
    return (
        np.int8([1, -2, 3, -4, 5]),
        np.int16([300, -400, 500]),
        np.float32([[0.5, 1.5], [2.5, -3.5]]),
    )


@case()
def splats():
    return (
        np.full(7, -3, np.int8),
        np.full(5, -1234, np.int16),
        np.full((300, 11), 2.5, np.float32),
        np.full(3, 0x0123456789ABCDEF, np.int64),
    )


@case(-5, 1)
@case(77, 1027)
def dynamic_fill(value, count):
    return np.full(count, value, np.int8)

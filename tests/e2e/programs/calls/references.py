"""What goes into a call and what comes out: scalars, several results, aliases."""

import math

import numpy as np

from tests.e2e.harness.cases import case, program
from tests.e2e.harness.inputs import floats, ints


@case(-17, 5, 2**40 + 3)
def scalar_integers(a, b, wide):
    return np.int32(math.trunc(a / b)), np.int32(math.fmod(a, b)), np.int64(wide * a)


@case(1.5, -2.25)
def scalar_floats(a, b):
    return np.float32(a * b), np.int32(a * b)


@case(floats(10), 1.5, -3)
def scalars_into_kernel(a, scale, shift):
    return a * scale + shift


@case(ints(8, low=-999, high=999), 5)
def scalar_from_tensor(a, position):
    return (a * a)[position]


@case(floats(6), ints(2, 2))
def mixed_results(a, b):
    return -a, np.int32(len(a)), b + b


@case(floats(3), ints(5, dtype=np.int8))
def arguments_returned(a, b):
    return b, a


@case(floats(6))
def returned_twice(a):
    return a * a, a * a


@case(floats(8, 8))
def bound_twice(a):
    return a @ a


@program(function="four_times")
@case(ints(4))
def named_function(a):
    return a * 4

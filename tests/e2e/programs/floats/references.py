"""Floating-point arithmetic, elementary functions, NaN and infinities."""

import math

import numpy as np

from tests.e2e.harness.cases import case, program
from tests.e2e.harness.inputs import SPECIAL_PAIRS, SPECIALS, floats


@case(floats(4), floats(4))
def multiply(a, b):
    return a * b


@case(floats(17, 23), floats(17, 23, low=0.5))
def arithmetic(a, b):
    return a + b, a - b, a / b, -a


@case(*SPECIAL_PAIRS)
def ordered_comparisons(a, b):
    return a == b, (a < b) | (a > b), a < b, a <= b, a > b, a >= b, ~(np.isnan(a) | np.isnan(b))


@case(*SPECIAL_PAIRS)
def unordered_comparisons(a, b):
    nan = np.isnan(a) | np.isnan(b)
    return *(nan | holds for holds in (a == b, a != b, a < b, a <= b, a > b, a >= b)), nan


@case(*SPECIAL_PAIRS)
def extremes_with_nan(a, b):
    return np.minimum(a, b), np.maximum(a, b), np.fmin(a, b), np.fmax(a, b)


@case(SPECIALS)
def special_constants(a):
    return np.isfinite(a), np.where(a <= 0, np.nan, a)


@program(tolerance=1e-4)
@case(floats(50, low=-8, high=8))
def exponentials(a):
    return np.exp(a), np.exp2(a), np.expm1(a), np.tanh(a), np.float32([math.erf(x) for x in a])


@program(tolerance=1e-3)
@case(floats(50, low=-10, high=10), floats(50))
def trigonometry(a, b):
    return np.sin(a), np.cos(a), np.arctan(a), np.arctan2(a, b)


@program(tolerance=1e-4)
@case(floats(50, low=0.01, high=30), floats(50))
def logarithms_and_roots(a, b):
    return np.log(a), np.log2(a), np.log1p(a), np.sqrt(a), 1 / np.sqrt(a), a**b


@case(floats(31, low=-9, high=9), floats(31))
def rounding(a, b):
    return np.floor(a), np.ceil(a), np.trunc(a + np.copysign(0.5, a)), np.abs(a), np.copysign(a, b)


@case(floats(6, 40, low=-9, high=9))
def softmax(a):
    return np.exp(a) / np.exp(a).sum(axis=1, keepdims=True)


@case(*(np.resize(values, (8, 64)) for values in SPECIAL_PAIRS))
def nan_vectors(a, b):
    ueq, une, ult, _, _, uge, uno = unordered_comparisons(a, b)
    choices = [np.where(holds, a, b) for holds in (ult, uge, une, ueq, uno)]
    return *choices, np.maximum(a, b), np.fmin(a, b)


@program(tolerance=1e-3)
@case(floats(8, 64, low=-10, high=10))
def function_vectors(a):
    return np.exp(a), np.sin(a), np.cos(a), np.tanh(a)

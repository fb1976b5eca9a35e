"""Reductions, scans and sorting."""

import numpy as np

from tests.e2e.harness.cases import case, program
from tests.e2e.harness.inputs import SPECIALS, booleans, floats, ints


@program(tolerance=1e-3)
@case(floats(37, 129))
def float_sums(a):
    return a.sum(axis=1), a.sum(axis=0), a.sum()


@program(tolerance=1e-3)
@case(floats(4, 4096))
def long_rows(a):
    return a.sum(axis=1)


@case(ints(5, 27))
def integer_extremes(a):
    return a.min(axis=1), a.max(axis=0), a.view(np.uint32).max().view(np.int32)


@case(np.diag(SPECIALS) - 1)
def extremes_with_nan(a):
    return a.max(axis=1), a.min(axis=0)


@case(booleans(13, 3, share=0.2))
@case(booleans(13, 3, share=0.95))
def any_and_all(a):
    return a.any(axis=1), a.all(axis=0)


@case(floats(6, 31))
def argmax(a):
    return a.max(axis=1), np.int32(a.argmax(axis=1))


@case(ints(3, 25))
def sort(a):
    return np.sort(a)


@case(floats(18), ints(18))
def sort_by_key(keys, values):
    order = np.argsort(-keys)
    return keys[order], values[order]


@case(floats(3, 30))
def top_k(a):
    order = np.argsort(-a)[:, :4]
    return np.take_along_axis(a, order, axis=1), np.int32(order)


@case(floats(4, 15))
def running_sum(a):
    return a.cumsum(axis=1)


@case(ints(4, 15))
def running_minimum(a):
    return np.minimum.accumulate(a, axis=1)

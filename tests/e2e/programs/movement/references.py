"""Moving elements without changing them: slices, updates, padding, gathers."""

import numpy as np

from tests.e2e.harness.cases import case
from tests.e2e.harness.inputs import floats, ints


def replaced(array, where, values):
    array = array.copy()
    array[where] = values
    return array


@case(ints(23, dtype=np.int8), ints(9, dtype=np.int16))
def odd_slices(a, b):
    return a[3:16], b[1:6]


@case(ints(23, dtype=np.int8))
def odd_slice_into_kernel(a):
    return a[1:10] + a[11:20]


@case(ints(19, dtype=np.int8), ints(6, dtype=np.int8))
def odd_insert(a, patch):
    return replaced(a, np.s_[5:11], patch)


@case(ints(19, dtype=np.int8))
def odd_fill(a):
    return replaced(a, np.s_[1:10], 7)


@case(ints(21, dtype=np.int8), ints(21, dtype=np.int8), 3, 9)
@case(ints(21, dtype=np.int8), ints(21, dtype=np.int8), 0, 15)
def moving_window(a, b, source, target):
    return replaced(b, np.s_[target : target + 6], a[source : source + 6])


@case(floats(9, 10), floats(3, 2))
def strided_slices(a, patch):
    return a[1::2, 2::3], replaced(a, np.s_[2::3, 1:6:4], patch)


@case(ints(7), 4, -99)
def element_store(a, position, value):
    return replaced(a, position, value)


@case(floats(3, 5))
def pad(a):
    return np.pad(a, [(1, 3), (2, 0)], constant_values=-1.5)


@case(ints(3, 5), ints(3, 5))
def concat(a, b):
    return np.vstack([a, b]), np.hstack([a, b])


@case(floats(4, 33, 6), ints(5, 7, dtype=np.int8))
def transpose(a, b):
    return a.transpose(2, 0, 1), b.T


@case(floats(4, 9))
def reverse(a):
    return a[:, ::-1]


@case(floats(5))
def broadcast(a):
    return np.broadcast_to(a[:, None], (3, 5, 4))


@case(floats(50, 8), ints(11, low=0, high=49))
def gather(table, rows):
    return table[rows]


@case(floats(10, 4), floats(3, 4), np.int32([7, 0, 4]))
def scatter(a, updates, rows):
    return replaced(a, rows, updates)


@case(ints(6), ints(40), ints(40, low=0, high=5))
def scatter_add(a, weights, bins):
    np.add.at(a, bins, weights)
    return a

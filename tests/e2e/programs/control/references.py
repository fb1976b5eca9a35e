"""Loops and branches, on the host and inside kernels."""

import numpy as np

from tests.e2e.harness.cases import case, program
from tests.e2e.harness.inputs import floats, ints


def rotation(rng):
    """An orthogonal matrix, whose powers neither grow nor vanish."""
    return np.ascontiguousarray(np.linalg.qr(rng.standard_normal((16, 16))).Q, np.float32)


@case(ints(5), ints(5), 12)
@case(ints(5), ints(5), 0)
def counted_loop(a, b, count):
    for _ in range(count):
        a, b = b, a + b
    return a, b


@case(floats(9, low=0.5))
@case(floats(9, high=-0.5))
def branch_on_data(a):
    return a * a if a.sum() > 0 else -a


@case(np.array(27, np.int32))
def collatz(start):
    n, steps = int(start), 0
    while n > 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return np.int32(n), np.int32(steps)


@case(floats(12), np.array(7, np.int32))
def length_from_data(a, count):
    return a[:count]


@case(ints(6, 3))
def rows_in_a_loop(a):
    return np.maximum.accumulate(a)


@case(ints(16, low=-500, high=500), ints(16, low=-60, high=60))
def loop_in_kernel(a, b):
    return np.gcd(a, b)


@program(tolerance=1e-4)
@case(floats(16, 16), rotation)
def chain_of_products(a, step):
    return np.float32(a @ np.linalg.matrix_power(np.float64(step), 100))

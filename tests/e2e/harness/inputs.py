"""Makers of test inputs: each returns a function from a seeded generator to an array."""

import numpy as np

SPECIALS = np.float32([np.nan, np.inf, -np.inf, 0.0, -1.5, 2.0, 1e30])
# Every pair of special values, as two arguments.
SPECIAL_PAIRS = np.repeat(SPECIALS, len(SPECIALS)), np.tile(SPECIALS, len(SPECIALS))


def floats(*shape, low=-2.0, high=2.0, dtype=np.float32):
    return lambda rng: rng.uniform(low, high, shape).astype(dtype)


def ints(*shape, low=None, high=None, dtype=np.int32):
    """From `low` to `high` inclusive; by default the whole range of the type."""
    limits = np.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return lambda rng: rng.integers(low, high, shape, dtype, endpoint=True)


def divisors(*shape, dtype=np.int32):
    """Small numbers of both signs, without 0 and -1, for which division can be undefined."""
    return lambda rng: (rng.integers(2, 12, shape) * rng.choice([-1, 1], shape)).astype(dtype)


def booleans(*shape, share=0.5):
    return lambda rng: rng.random(shape) < share

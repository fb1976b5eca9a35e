"""Holds a function on Halvik to what JAX's CPU back end gives."""

import jax
import numpy as np

from tests.pjrt.primitives import compare


def on(device, function, *arguments):
    with jax.default_device(device):
        results = jax.jit(function)(*jax.device_put(arguments, device))
    assert all(it.devices() == {device} for it in jax.tree.leaves(results))
    return jax.tree.map(np.asarray, results)


def agree(device, function, *arguments, slack=1):
    found, expected = (on(it, function, *arguments) for it in (device, jax.devices("cpu")[0]))
    for (path, a), b in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True
    ):
        try:
            compare(a, b, slack)
        except AssertionError as error:
            raise AssertionError(f"result {jax.tree_util.keystr(path)}: {error}") from None


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def spoiled():
    """One float on the GPU, from a call that has no room for its other result."""
    x = jax.device_put(np.float32([1]), jax.devices()[1])
    return jax.jit(lambda it: (it + 1, jax.numpy.zeros((2000, 1000, 1000))))(x)[0]

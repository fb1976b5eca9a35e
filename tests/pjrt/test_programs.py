"""Programs as JAX's users write them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bench.from_jax.networks import NETWORKS
from tests.pjrt.reference import agree, normal, on


@pytest.mark.parametrize("name", NETWORKS)
def test_training(device, name):
    def losses(device):
        with jax.default_device(device):
            (step, state), found = NETWORKS[name](width=16, batch=4).training(), []
            for _ in range(8):
                state, loss = step(state)
                found.append(loss)
            assert loss.devices() == {device}
            return np.array(jax.device_get(found))

    expected = losses(jax.devices("cpu")[0])
    assert expected[-1] < 0.95 * expected[0]
    np.testing.assert_allclose(losses(device), expected, 2e-4)


def test_a_solver_that_runs_until_it_has_converged(device):
    a, b = normal(40, 40), normal(40)
    a = a @ a.T + 10 * np.eye(40, dtype=np.float32)
    found = on(device, lambda a, b: jax.scipy.sparse.linalg.cg(a, b, tol=1e-6)[0], a, b)
    np.testing.assert_allclose(found, np.linalg.solve(a.astype(float), b), atol=1e-5)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_random_numbers_are_the_same_bit_for_bit(device, generator):
    def exact(seed):
        a, b = jax.random.split(jax.random.key(seed, impl=generator))
        return (
            jax.random.bits(a, (3, 5)),
            jax.random.uniform(b, (999,)),
            jax.random.permutation(a, 9),
        )

    found, expected = (on(it, exact, np.uint32(7)) for it in (device, jax.devices("cpu")[0]))
    jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_random_numbers_that_go_through_a_function(device):
    agree(
        device, lambda it: jax.random.normal(jax.random.key(it), (999,)), np.uint32(7), slack=0.05
    )


def test_eager_operations(device):
    x = jnp.arange(6.0).reshape(2, 3)
    assert x.device == device
    assert float((x[1] * 2).sum()) == 24

"""Programs on several devices at once, of which one is a GPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.backend import get_compile_options
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.pjrt.reference import normal, spoiled


@pytest.fixture
def mesh():
    return Mesh(np.array(jax.devices())[[2, 0, 3, 1]].reshape(2, 2), ("a", "b"))


def test_they_are_those_that_were_named():
    uris = [repr(it).partition("uri=")[2].partition(":")[0] for it in jax.devices("halvik")]
    assert uris == ["local-task", "vulkan", "local-task", "local-sync"]


def test_pmap():
    def function(x):
        passed = lax.ppermute(x, "i", [(0, 1), (1, 2), (3, 0)])
        return (
            lax.psum(x, "i"),
            lax.all_gather(x, "i"),
            lax.pmax(x, "i") + lax.axis_index("i"),
            passed,
        )

    x = normal(4, 3)
    total, gathered, greatest, passed = jax.pmap(function, "i")(x)
    assert total.devices() == set(jax.devices())
    np.testing.assert_allclose(total, np.tile(x.sum(0), (4, 1)), 1e-5)
    np.testing.assert_array_equal(gathered, np.tile(x, (4, 1, 1)))
    np.testing.assert_allclose(greatest, x.max(0) + np.arange(4)[:, None], 1e-6)
    np.testing.assert_array_equal(passed, [x[3], x[0], x[1], 0 * x[0]])
    np.testing.assert_allclose(total.mean(), x.sum() / 3, 1e-5)


def test_shard_map_with_its_gradient(mesh):
    @jax.shard_map(mesh=mesh, in_specs=(P("a", "b"), P("b", None)), out_specs=P("a", "b"))
    def product(x, w):
        return lax.psum_scatter(x @ w, "b", scatter_dimension=1, tiled=True)

    x, w = normal(4, 6), normal(6, 8)
    y = jax.jit(product)(x, w)
    assert y.sharding.is_equivalent_to(NamedSharding(mesh, P("a", "b")), 2)
    np.testing.assert_allclose(y, x @ w, atol=1e-5)
    gradient = jax.jit(jax.grad(lambda w, x: (product(x, w) ** 2).sum()))(w, x)
    np.testing.assert_allclose(gradient, 2 * x.T @ x @ w, atol=1e-4)


def test_a_collective_in_a_loop_and_along_two_axes(mesh):
    axes = ("b", "a")

    @jax.shard_map(mesh=mesh, in_specs=P(axes), out_specs=P(axes))
    def function(x):
        return lax.fori_loop(0, 3, lambda _, it: lax.all_to_all(it, axes, 1, 1, tiled=True) + 1, x)

    x = np.arange(16, dtype=np.int8).reshape(4, 4)
    np.testing.assert_array_equal(jax.jit(function)(x), x.T + 3)


def test_an_elementwise_function_keeps_its_arguments_sharding(mesh):
    x = jax.device_put(normal(4, 6), NamedSharding(mesh, P(None, "b")))
    y, z = jax.jit(lambda it: (it * jnp.arange(6), it @ it.T))(x)
    assert y.sharding.is_equivalent_to(x.sharding, 2)
    np.testing.assert_allclose(y, normal(4, 6) * np.arange(6), 1e-6)
    np.testing.assert_allclose(z, normal(4, 6) @ normal(4, 6).T, atol=1e-5)


def test_a_sharding_that_cannot_be_partitioned_is_refused_by_name():
    axes = '#sdy.sharding<@mesh, [{}], unreduced={"a"}>'
    program = f"""module attributes {{mhlo.num_partitions = 4 : i32}} {{
        sdy.mesh @mesh = <["a"=4]>
        func.func @main(%x: tensor<4xf32> {{sdy.sharding = {axes}}}) {{ return }}
    }}"""
    options = get_compile_options(1, 4, np.arange(4)[None])
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"UNIMPLEMENTED.*unreduced"):
        jax.devices()[0].client.compile_and_load(program, jax.devices(), options)


def test_a_device_that_fails_ends_the_others_waits(mesh):
    sharding, ones = NamedSharding(mesh, P(("a", "b"))), np.ones(4, np.float32)
    total = jax.jit(
        jax.shard_map(
            lambda it: lax.psum(it, ("a", "b")), mesh=mesh, out_specs=P(), in_specs=sharding.spec
        )
    )
    parts = [spoiled() if it.id == 1 else jax.device_put(ones[:1], it) for it in mesh.devices.flat]
    for it in total(
        jax.make_array_from_single_device_arrays((4,), sharding, parts)
    ).addressable_shards:
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"ended without|RESOURCE_EXHAUSTED"):
            it.data.block_until_ready()
    assert np.asarray(total(jax.device_put(ones, sharding))).tolist() == [4]

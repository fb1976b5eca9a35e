"""Arrays: their types and layouts, their memories, their ends, and DLPack."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.pjrt.reference import normal, spoiled

NARROW = [it for it in dir(jnp) if it.startswith(("float8", "float4", "bfloat"))]
USUAL = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)]


def aligned(count):
    room = np.zeros(count + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:count]


@pytest.mark.parametrize("name", NARROW + USUAL + INTEGERS)
def test_every_type_and_layout_comes_back_the_same(device, name):
    whole = (np.arange(60).reshape(3, 4, 5) % 7 + 1).astype(name)
    views = (
        whole,
        whole.T,
        whole[::-1, ::2],
        whole[:0],
        whole[1, 2, 3],
        np.broadcast_to(whole[0, 0], (2, 5)),
    )
    with jax.enable_x64():
        for view in views:
            found = np.asarray(jax.device_put(jax.device_put(view, device), jax.devices()[3]))
            assert (found.dtype, found.shape) == (view.dtype, view.shape)
            assert found.tobytes() == view.tobytes()


def test_programs_with_empty_arrays_or_no_results(device):
    x, total = jax.jit(lambda it: (it + 1, it.sum(0)))(np.zeros((0, 3), np.float32))
    assert (x.shape, total.tolist()) == ((0, 3), [0, 0, 0])
    assert jax.jit(lambda it: None)(1.0) is None


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_memory_kinds(device, kind):
    assert [it.kind for it in device.addressable_memories()] == [
        "device",
        "pinned_host",
        "unpinned_host",
    ]
    place = jax.device_put(0, device).sharding.with_memory_kind(kind)
    x = jax.device_put(jax.device_put(normal(5), device), place)
    y = jax.jit(lambda it: -jax.device_put(it, jax.memory.Space.Device), out_shardings=place)(x)
    assert (x.sharding.memory_kind, y.sharding.memory_kind) == (kind, kind)
    np.testing.assert_array_equal(y, -normal(5))


def test_donating_or_deleting_an_array_spares_the_work_on_it(device):
    x = jax.device_put(normal(9), device)
    y = jax.jit(lambda it: it.at[2].set(0), donate_argnums=0)(x)
    z = jax.jit(jnp.negative)(y)
    y.delete()
    assert x.is_deleted()
    with pytest.raises(RuntimeError, match="deleted"):
        np.asarray(x)
    np.testing.assert_array_equal(z, np.where(np.arange(9) == 2, 0, -normal(9)))


def test_a_call_returns_before_its_work_is_done():
    @jax.jit
    def slow(x, count):
        return jax.lax.fori_loop(0, count, lambda _, it: jnp.roll(it, 1), x)

    slow(x := normal(100_000), 1).block_until_ready()
    y = slow(x, 20_000)
    assert not y.is_ready()
    np.testing.assert_array_equal(y, np.roll(x, 20_000))


def test_an_error_arrives_at_the_results_that_it_spoiled():
    x, negative = spoiled(), jax.jit(jnp.negative)
    for it in x, negative(x), jax.device_put(x, jax.devices()[0]):
        with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
            it.block_until_ready()
    assert negative(jax.device_put(np.float32([1]), x.device)).tolist() == [-1]


def test_a_result_that_is_kept_holds_no_other():
    function = jax.jit(lambda it: (it + 1, it[0] * 2))
    x, kept, places = jnp.zeros(1 << 20), [], set()
    for _ in range(20):
        large, small = function(x)
        places.add(large.unsafe_buffer_pointer())
        kept.append(small)
    assert len(places) < 5


def test_dlpack_shares_memory_and_keeps_it_alive():
    source = aligned(8)
    x, owner = jnp.from_dlpack(source, copy=False), weakref.ref(source)
    assert (x.device, x.unsafe_buffer_pointer()) == (jax.devices()[0], source.ctypes.data)
    del source
    y = x + 1
    back = np.from_dlpack(y)
    assert (back.ctypes.data, y.__dlpack_device__()) == (y.unsafe_buffer_pointer(), (1, 0))
    assert owner() is not None
    y.delete()
    del x, y
    (jnp.zeros(8) + 1 + 1).block_until_ready()
    assert back.tolist() == [1] * 8
    gc.collect()
    assert owner() is None


def test_dlpack_copies_what_it_must_unless_it_is_told_not_to(device):
    source = aligned(13)
    source[:] = np.arange(13)
    for view in source[:12], source[1:], source[:12].reshape(3, 4).T:
        x = jax.dlpack.from_dlpack(view, device=device)
        assert x.device == device
        np.testing.assert_array_equal(np.from_dlpack(x), view)
    copy = jax.dlpack.from_dlpack(source, device=device, copy=True).block_until_ready()
    source[0] = 9
    assert np.asarray(copy)[0] == 0
    with pytest.raises(ValueError, match="requires a copy"):
        jax.dlpack.from_dlpack(source if device.id else source[1:], device=device, copy=False)

"""DLPack with NumPy and JAX."""

import ctypes
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import halvik as rt
from support import DOUBLE, FOUR, NUMPY_DTYPES, SHAPES, in_child, on_host, placed, same, sample

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

EIGHTS = ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
JAX_NAMES = ["bfloat16", *(f"float8_{name}" for name in EIGHTS)]
JAX_DTYPES = NUMPY_DTYPES + [np.dtype(getattr(jnp, name)) for name in JAX_NAMES]


class Old:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return 1, 0


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize("past", [0, 16])
def test_numpy_round_trips_share_exactly_where_they_can(uri, dtype, copy, past):
    for shape in SHAPES:
        x = placed(sample(shape, dtype), past)
        can_share = on_host(uri) and (past == 0 or x.size == 0)
        if copy is False and not can_share:
            with pytest.raises(rt.DLPackError, match="requires a copy"):
                rt.from_dlpack(x, uri, copy=False)
            continue
        back = np.from_dlpack(rt.from_dlpack(x, uri, copy=copy))
        same(back, x)
        assert np.shares_memory(back, x) == (can_share and not copy and x.size > 0)


@pytest.mark.parametrize("dtype", JAX_DTYPES, ids=str)
def test_jax_round_trips(uri, dtype):
    for shape in SHAPES:
        expected = sample(shape, dtype)
        x = jax.device_put(placed(expected))
        array = rt.from_dlpack(x, uri, copy=False if on_host(uri) else None)
        same(array, expected)
        # JAX asks nothing of a device that it doesn't know.
        back = jnp.from_dlpack(array if on_host(uri) else rt.from_dlpack(array, "local-sync"))
        same(back, expected)
        if on_host(uri) and expected.size:
            assert back.unsafe_buffer_pointer() == x.unsafe_buffer_pointer()


def test_jax_hands_over_float4(uri):
    """JAX's CPU back end takes none back, not even its own."""
    for shape in SHAPES:
        expected = sample(shape, jnp.float4_e2m1fn)
        same(rt.from_dlpack(jax.device_put(expected), uri), expected)


@in_child
def test_any_strides_give_the_right_values(uri):
    x = placed(np.arange(120, dtype=np.int16).reshape(4, 5, 6))
    views = [
        x.T,
        x[::-1],
        x[:, ::-2, ::-1],
        x[1:, 2, ::3],
        x[:, :3],
        np.broadcast_to(x, (2, *x.shape)),
    ]
    for view in views:
        same(rt.from_dlpack(view, uri), view)
        with pytest.raises(BufferError, match="requires a copy"):
            rt.from_dlpack(view, uri, copy=False)


def test_a_kernel_writes_the_producers_memory(uri):
    x = placed(FOUR)
    array = rt.from_dlpack(x, uri)
    rt.Kernel(uri, DOUBLE)(array, workgroups=1)
    same(np.from_dlpack(array), FOUR * 2)
    same(x, FOUR * 2 if on_host(uri) else FOUR)


@pytest.mark.parametrize("past", [0, 4])
def test_read_only_stays_so(model, uri, past):
    x = placed(FOUR, past)
    x.flags.writeable = False
    array = rt.from_dlpack(x, uri)
    assert not np.from_dlpack(array).flags.writeable
    assert not on_host(uri) or not array.to_host().flags.writeable
    same(model.multiply(array, array), FOUR * FOUR)
    with pytest.raises(RuntimeError, match="PERMISSION_DENIED"):
        rt.Kernel(uri, DOUBLE)(array, workgroups=1)
    # An old capsule can't say so, and must not lend the memory.
    assert not np.shares_memory(np.from_dlpack(Old(array)), x)
    with pytest.raises(BufferError, match="requires a copy"):
        array.__dlpack__(copy=False)
    assert np.from_dlpack(rt.from_dlpack(x, uri, copy=True)).flags.writeable


def test_capsules_of_both_forms_are_used_once(uri):
    same(rt.from_dlpack(Old(FOUR), uri), FOUR)
    array = rt.asdevicearray(uri, FOUR)
    for version, name in ((None, '"dltensor"'), ((0, 8), '"dltensor"'), ((1, 0), "_versioned")):
        capsule = array.__dlpack__(max_version=version)
        assert name in repr(capsule)
        same(rt.from_dlpack(capsule, uri), FOUR)
        with pytest.raises(ValueError, match="only once"):
            rt.from_dlpack(capsule, uri)


def test_the_producer_lives_as_long_as_its_memory_is_used():
    x = placed(FOUR)
    alive = weakref.ref(x)
    array = rt.from_dlpack(x)
    last, unused = np.from_dlpack(array), array.__dlpack__()
    del x, array, unused
    assert alive() is not None
    del last
    assert (lambda: alive())() is None


def test_export_follows_its_options(uri):
    array = rt.asdevicearray(uri, FOUR)
    assert array.__dlpack_device__() == ((1, 0) if on_host(uri) else (7, 0))
    same(np.from_dlpack(array, device="cpu"), FOUR)
    assert not np.shares_memory(np.from_dlpack(array, copy=True), array.to_host())
    if on_host(uri):
        assert np.shares_memory(np.from_dlpack(array, copy=False), array.to_host())
    else:
        with pytest.raises(BufferError, match="requires a copy"):
            np.from_dlpack(array, device="cpu", copy=False)
    with pytest.raises(BufferError, match=r"not to \(2, 0\)"):
        array.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="stream"):
        array.__dlpack__(stream=7)
    with pytest.raises(AttributeError, match=r"only defined for .*GPU buffers"):
        _ = array.__cuda_array_interface__
    assert rt.from_dlpack(array, copy=False).device is array.device


@in_child
def test_a_cuda_capsule_is_refused(device):
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_of = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))
    for accept in (lambda it: rt.from_dlpack(it, device), device.from_dlpack_capsule):
        capsule = FOUR.__dlpack__()
        # The device's type follows the pointer to the data.
        ctypes.c_int32.from_address(pointer_of(capsule, b"dltensor") + 8).value = 2
        with pytest.raises(BufferError, match="CUDA"):
            accept(capsule)
    with pytest.raises(TypeError, match="__dlpack__"):
        rt.from_dlpack([1, 2], device)


def test_any_dlpack_object_is_an_argument(model):
    for value in (jnp.asarray(FOUR), Old(FOUR), Old(np.repeat(FOUR, 2)[::2]), FOUR.__dlpack__()):
        same(model.multiply(value, FOUR), FOUR * FOUR)

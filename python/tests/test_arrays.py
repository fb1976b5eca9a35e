"""`DeviceArray` as NumPy sees it, and kernels on it."""

import asyncio
import collections
import copy
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import halvik as rt
from support import (
    DOUBLE,
    FOUR,
    NUMPY_DTYPES,
    SHAPES,
    buffer_of,
    on_host,
    read,
    same,
    sample,
    with_fences,
)

ML_NAMES = ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e8m0fnu", "float6_e2m3fn"]
ML_DTYPES = [np.dtype(getattr(ml_dtypes, it)) for it in [*ML_NAMES, "float4_e2m1fn", "int4"]]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES + ML_DTYPES, ids=str)
def test_every_dtype_and_shape_goes_there_and_back(device, dtype):
    for shape in SHAPES:
        array = rt.asdevicearray(device, sample(shape, dtype))
        assert (array.shape, array.dtype, array.ndim) == (list(shape), dtype, len(shape))
        same(array, sample(shape, dtype))


def test_numpy_works_on_a_result(model):
    result, expected = model.multiply(FOUR, FOUR), FOUR * FOUR
    assert (len(result), np.sum(result), np.size(result), result[1]) == (4, 30, 4, 4)
    same(np.concatenate([result, FOUR, result]), np.concatenate([expected, FOUR, expected]))
    same(np.stack(collections.deque([result, FOUR])), np.stack([expected, FOUR]))
    same(np.where(FOUR > 2, result, 0), np.where(FOUR > 2, expected, 0))
    same(1 + result @ np.eye(4, dtype="f"), expected + 1)
    same(np.reshape(result, (2, 2)), expected.reshape(2, 2))
    same(np.asarray(result, np.float64), expected.astype(np.float64))
    assert list(result) == result.tolist() == [1, 4, 9, 16]
    scalar = model.negate(np.float32(2))
    assert (float(scalar), complex(scalar), f"{scalar:.2f}") == (-2, -2 + 0j, "-2.00")


def test_what_numpy_writes_reaches_the_device(device):
    array = rt.asdevicearray(device, FOUR, implicit_host_transfer=True)
    np.add(array, 1, out=array)
    np.add.at(array, [0], 10)
    np.put(array, [3], 0)
    same(array, np.float32([12, 3, 4, 0]))
    np.clip(array, 1, 10, array)
    np.copyto(dst=array, src=np.nan, where=FOUR == 2)
    np.nan_to_num(array, copy=False, nan=7)
    same(array, np.float32([10, 7, 4, 1]))


def test_packed_booleans_are_written_back_packed(device):
    bits, i1 = buffer_of(device, np.uint8([0b00000101])), rt.HalElementType.INT_8 - 7
    array = rt.DeviceArray(device, rt.HalBufferView(bits, [8], i1), implicit_host_transfer=True)
    np.logical_not(array, out=array)
    assert read(bits).tolist() == [0b11111010]


def test_only_to_host_transfers_an_explicit_array(device):
    array = rt.asdevicearray(device, FOUR)
    for transfer in (np.asarray, np.sum, np.negative, lambda it: np.stack([it, it])):
        with pytest.raises(ValueError, match="cannot be implicitly transferred"):
            transfer(array)
    assert (np.shape(array), len(array), array.is_host_accessible) == ([4], 4, False)


def test_to_host_shares_host_memory_and_copies_are_copies(device, uri):
    array = rt.asdevicearray(device, FOUR, implicit_host_transfer=True)
    host = array.to_host()
    assert np.shares_memory(host, array.to_host()) == array.is_host_accessible == on_host(uri)
    for other in (np.array(array), copy.deepcopy(array), pickle.loads(pickle.dumps(array))):
        same(other, FOUR)
        assert not np.shares_memory(other, host)
    if not on_host(uri):
        with pytest.raises(ValueError, match="requires a copy"):
            np.asarray(array, copy=False)


def test_a_host_array_outlives_its_device(uri):
    host = rt.asdevicearray(rt.get_device(uri, cache=False), FOUR).to_host()
    same(host, FOUR)


def test_asdevicearray_moves_and_converts(device):
    array = rt.asdevicearray(device, [1, 2, 3, 4], np.float32)
    assert rt.asdevicearray(device, array) is array
    other = rt.get_device("local-sync", cache=False)
    moved = rt.asdevicearray(other, array, np.int8)
    assert moved.device is other
    same(moved, np.int8([1, 2, 3, 4]))
    converted = rt.DeviceArray(device, array._buffer_view, override_dtype="i2")
    for it in (converted, rt.from_dlpack(converted)):
        same(it, np.int16([1, 2, 3, 4]))


def test_a_kernel_binds_in_order_with_constants_and_overrides(device):
    source = Path("tests/e2e/fixtures/saxpy.wgsl").read_text()
    saxpy = rt.Kernel(device, source, overrides={"scale": 3})
    x, y = rt.asdevicearray(device, FOUR), rt.asdevicearray(device, FOUR * 10)
    for constants in ([0.5], 0.5, np.float32([0.5]), np.float32(0.5).tobytes()):
        saxpy(x, y, workgroups=(1, 1, 1), constants=constants)
    same(y, FOUR * 22 + 2)
    assert saxpy.workgroup_size == (4, 1, 1)


def test_to_host_and_calls_come_after_kernels(device, model):
    double, x = rt.Kernel(device, DOUBLE), rt.asdevicearray(device, FOUR)
    alias = model.same(x)
    for round in range(1, 6):
        double(x, workgroups=1)
        same(model.multiply(x, FOUR), FOUR * FOUR * 2**round)
        double(x, workgroups=1)
        same(x, FOUR * 2 ** (round + 1))
        x = rt.asdevicearray(device, FOUR * 2**round)
    result = model.multiply(alias, FOUR)
    expected = result.to_host() * 2
    double(result, workgroups=(1,))
    same(result, expected)


def test_a_kernel_returns_before_earlier_work_is_done(device, uri):
    timeline = device.create_semaphore(0)
    start, done = (rt.HalFence.create_at(timeline, value) for value in (1, 2))
    x = rt.load(with_fences(uri), device).multiply(FOUR, FOUR, start, done)
    doubled = rt.Kernel(device, DOUBLE)(x, workgroups=1)
    assert not doubled.wait(timeout=0)

    async def main():
        asyncio.get_running_loop().call_soon(start.signal)
        await doubled

    asyncio.run(main())
    same(x, FOUR * FOUR * 2)


def test_a_kernels_mistakes_are_named(device):
    with pytest.raises(ValueError, match="nonsense"):
        rt.Kernel(device, "fn main() { nonsense(); }")
    with pytest.raises(ValueError, match="other"):
        rt.Kernel(device, DOUBLE, "other")
    double, x = rt.Kernel(device, DOUBLE), rt.asdevicearray(device, FOUR)
    with pytest.raises(TypeError, match="binding 0 is a ndarray"):
        double(FOUR, workgroups=1)
    with pytest.raises(ValueError, match="binding"):
        double(x, x, workgroups=1)
    with pytest.raises(ValueError, match="workgroups"):
        double(x, workgroups=(1, -1))
    same(x, FOUR)

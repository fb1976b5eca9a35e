"""DLPack with PyTorch and TensorFlow, which are too large for CI: `cargo xtask frameworks`."""

import numpy as np
import pytest
import tensorflow as tf
import torch

import halvik as rt

SHAPES = [(), (4,), (3, 4), (2, 3, 4), (3, 1), (1, 4), (2, 1, 4), (0,), (0, 4), (3, 0)]
SHARED = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
BOTH = [*SHARED.split(), "complex64", "complex128"]
EIGHTS = [f"float8_{it}" for it in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
DOUBLE = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= 2.0; }"""

pytestmark = pytest.mark.parametrize("uri", ["local-sync", "local-task", "vulkan"])


def counting(shape):
    return np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape) % 2


def raw(tensor):
    return tensor.reshape(-1).view(torch.uint8).tolist() if tensor.numel() else []


@pytest.mark.parametrize("name", [*BOTH, *EIGHTS, "complex32", "float4_e2m1fn_x2"])
def test_torch_round_trips(uri, name):
    dtype = getattr(torch, name)
    for shape in SHAPES:
        x = torch.empty(shape, dtype=dtype)
        if x.numel():
            data = x.reshape(-1).view(torch.uint8)
            data.copy_(torch.arange(len(data)) % 2)
        array = rt.from_dlpack(x, uri, copy=None if uri == "vulkan" else False)
        back = torch.from_dlpack(array)
        assert (back.shape, back.dtype, raw(back)) == (x.shape, dtype, raw(x))
        assert not x.numel() or (back.data_ptr() == x.data_ptr()) == (uri != "vulkan")
        if name != "float4_e2m1fn_x2":
            assert (array.dtype.name, list(array.to_host().tobytes())) == (name, raw(x))


def test_torch_strides_and_kernels(uri):
    x = torch.arange(24.0).reshape(2, 3, 4)
    for view in (x.permute(2, 0, 1), x[:, 1:, ::2], x[0, 0].expand(3, 4)):
        assert rt.from_dlpack(view, uri).tolist() == view.tolist()
    array, expected = rt.from_dlpack(x, uri), (x * 2).tolist()
    rt.Kernel(uri, DOUBLE)(array, workgroups=24)
    assert torch.from_dlpack(array).tolist() == expected
    assert (x.tolist() == expected) == (uri != "vulkan")


@pytest.mark.parametrize("name", BOTH)
def test_tensorflow_round_trips(uri, name):
    for shape in SHAPES:
        expected = counting(shape).astype(tf.as_dtype(name).as_numpy_dtype)
        x = tf.constant(expected)
        for source in (x, tf.experimental.dlpack.to_dlpack(x)):
            array = rt.from_dlpack(source, uri)
            np.testing.assert_array_equal(array.to_host(), expected, strict=True)
            back = tf.experimental.dlpack.from_dlpack(array.__dlpack__())
            np.testing.assert_array_equal(back.numpy(), expected, strict=True)

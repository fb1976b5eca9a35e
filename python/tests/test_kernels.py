"""A kernel's arguments are checked against, and converted to, the types that it declares."""

import re
import struct
from fractions import Fraction

import numpy as np
import pytest

import halvik as rt

on_every_device = pytest.mark.parametrize("where", ["local-task", "vulkan", "gl"])


def reporter(where, declarations, *expressions):
    """A function from constants to what a kernel makes of `expressions`, as floats."""
    stores = "".join(f"out[{n}] = f32({text});" for n, text in enumerate(expressions))
    kernel = rt.Kernel(
        where,
        f"""{declarations}
        @group(0) @binding(0) var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(1) fn main() {{ {stores} }}""",
    )

    def report(constants):
        out = rt.asdevicearray(kernel.device, np.zeros(len(expressions), np.float32))
        kernel(out, workgroups=1, constants=constants)
        return out.tolist()

    return report


@on_every_device
def test_a_number_of_any_kind_keeps_its_value(where):
    twos = [2, 2.0, [2], (2.0,), np.int32(2), np.float16(2), np.longdouble(2), Fraction(2)]
    twos += [np.array(2), *(np.array([2], dtype) for dtype in ("i8", "u4", "f8", ">f4", "i2"))]
    for scalar in ("f32", "i32", "u32"):
        report = reporter(where, f"var<immediate> k: {scalar};", "k")
        assert [report(two) for two in twos] == [[2]] * len(twos)
        assert report(True) == [1]


@on_every_device
def test_members_go_to_their_offsets(where):
    declarations = """
        struct Inner { sign: i32, scale: vec2f }
        struct Settings { count: u32, offset: vec3f, inner: Inner }
        var<immediate> s: Settings;"""
    members = ["s.count", "s.offset.x", "s.offset.z", "s.inner.sign", "s.inner.scale.y"]
    report, expected = reporter(where, declarations, *members), [7, 1, 3, -4, 0.5]
    raw = struct.pack("<I12x3f4xi4x2f", 7, 1, 2, 3, -4, 5, 0.5)
    record = np.frombuffer(raw, [("count", "u4"), ("rest", "V44")])
    for constants in (
        [7, 1, 2, 3, -4, 5, 0.5],
        [7, np.int32([1, 2, 3]), (-4, [5, 0.5])],
        np.float64([7, 1, 2, 3, -4, 5, 0.5]),
        [7, 0, 0, 0, 1, 2, 3, 0, -4, 0, 5, 0.5],
        raw,
        np.frombuffer(raw, np.uint8),
        record,
        record[0],
    ):
        assert report(constants) == expected


@pytest.mark.parametrize("where", ["local-task", "vulkan"])
def test_matrices_and_narrow_and_wide_scalars(where):
    report = reporter(where, "var<immediate> m: mat2x3f;", "m[0][2]", "m[1][0]")
    assert report(np.arange(6).reshape(2, 3)) == [2, 3]
    declarations = "enable wgpu_f64; struct S { a: u32, b: f64, c: i64 } var<immediate> s: S;"
    report = reporter(where, declarations, "s.a", "s.b - 1e10lf", "s.c + 0x20000000000000li")
    assert report([1, 1e10 + 0.25, -(2**53) - 1]) == [1, 0.25, -1]


def test_halves():
    declarations = "enable f16; struct S { a: f16, b: f16, c: f32 } var<immediate> s: S;"
    report = reporter("local-task", declarations, "s.a", "s.b", "s.c")
    assert report([2, -0.5, 3]) == [2, -0.5, 3]
    with pytest.raises(ValueError, match=re.escape("s.b: f16")):
        report([2, 70000, 3])


@pytest.mark.parametrize(
    ("scalar", "constants", "saying"),
    [
        ("u32", 2.5, "2.5"),
        ("u32", -1, "-1"),
        ("u32", 2**32, "4294967296"),
        ("i32", 2**31, "2147483648"),
        ("i32", float("nan"), "nan"),
        ("i32", np.float32([0.5]), "0.5"),
        ("f32", 1e39, "too large"),
        ("f32", np.uint32([0x3F000000]), "bits"),
        ("f32", [1, 2], "takes 1 constants, but got 2"),
    ],
)
def test_a_constant_that_doesnt_fit_is_refused(scalar, constants, saying):
    with pytest.raises(ValueError, match=saying) as caught:
        reporter("local-task", f"var<immediate> k: {scalar};", "k")(constants)
    assert f"k: {scalar}" in str(caught.value)


@pytest.mark.parametrize("constants", ["2", 2j, [None], {"k": 2}, np.complex64([2])])
def test_a_constant_that_is_no_number_is_refused(constants):
    with pytest.raises(TypeError, match="real number"):
        reporter("local-task", "var<immediate> k: f32;", "k")(constants)


def bind(where, ty, array):
    kernel = rt.Kernel(
        where,
        f"""struct Pair {{ key: u32, value: f32 }}
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @group(0) @binding(1) var<storage, read_write> data: {ty};
        @compute @workgroup_size(1) fn main() {{ out[0] = arrayLength(&data); }}""",
    )
    out = rt.asdevicearray(kernel.device, np.uint32([0]))
    kernel(out, rt.asdevicearray(kernel.device, array), workgroups=1)
    return out.item()


@on_every_device
@pytest.mark.parametrize(
    ("ty", "dtype", "found"),
    [
        ("array<f32>", np.float64, "f64"),
        ("array<f32>", np.int32, "i32"),
        ("array<vec4<f32>>", np.float16, "f16"),
        ("array<mat2x2<f32>>", np.uint8, "i8"),
        ("array<u32>", np.int64, "i64"),
        ("array<i32>", np.int16, "i16"),
        ("array<atomic<u32>>", np.float32, "f32"),
        ("array<Pair>", np.float64, "f64"),
    ],
)
def test_an_array_of_another_type_is_refused(where, ty, dtype, found):
    with pytest.raises(ValueError, match=f"binding 1 .*`data: {re.escape(ty)}`.* 16x[su]?{found}"):
        bind(where, ty, np.zeros(16, dtype))


@pytest.mark.parametrize(
    ("ty", "dtype", "length"),
    [
        ("array<u32>", np.int32, 16),
        ("array<atomic<i32>>", np.uint32, 16),
        ("array<u32>", np.uint8, 4),
        ("array<vec2u>", np.float16, 4),
        ("array<vec2f>", np.complex64, 16),
        ("array<Pair>", np.uint8, 2),
        ("array<Pair>", np.uint32, 8),
        ("array<Pair>", np.float32, 8),
    ],
)
def test_packed_and_raw_data_is_taken(ty, dtype, length):
    assert bind("local-task", ty, np.zeros(16, dtype)) == length


def test_rows_of_three_need_their_padding():
    with pytest.raises(ValueError, match="pad its last dimension to 4"):
        bind("local-task", "array<vec3f>", np.zeros((8, 3), np.float32))
    assert bind("local-task", "array<vec3f>", np.zeros((8, 4), np.float32)) == 8

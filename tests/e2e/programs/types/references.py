"""Element types other than f32 and i32, and conversions between them."""

import ml_dtypes
import numpy as np

from tests.e2e.harness.cases import case, program
from tests.e2e.harness.inputs import booleans, floats, ints

KEEP_F64 = ("--iree-input-demote-f64-to-f32=false",)


@case(ints(7, dtype=np.int8), ints(7, dtype=np.int8))
def seven_bytes(a, b):
    return a + b, a * b


@case(ints(3, dtype=np.int16), ints(3, dtype=np.int16))
def three_shorts(a, b):
    return a + b, a - b


@case(booleans(13), booleans(13))
def thirteen_booleans(a, b):
    return a & b, a | b, a ^ b


@case(ints(9, low=0, high=30000, dtype=np.int64), ints(9, low=0, high=99, dtype=np.int64))
def i64_small(a, b):
    return a + b, a * b


@program(targets={"cpu": (), "cuda": ()})
@case(ints(9, dtype=np.int64), ints(9, low=2**33, high=2**40, dtype=np.int64))
def i64_wide(a, b):
    return a + b, (a - np.fmod(a, b)) // b, np.maximum(a, b)


# The default Vulkan target has only 32-bit types. For it the compiler reads f16 storage as f32, and
# cannot keep the upper half of an i64 or an f64.
@program(tolerance=1e-3, targets={"cpu": (), "cuda": ()})
@case(floats(11, dtype=np.float16), floats(11, dtype=np.float16))
def f16(a, b):
    return a + b, a * b


@program(tolerance=1e-14, targets={"cpu": KEEP_F64, "cuda": KEEP_F64})
@case(floats(6, dtype=np.float64), floats(6, low=1, dtype=np.float64))
def f64(a, b):
    return a + b, a / b


@case(floats(10))
def bf16(a):
    return a.astype(ml_dtypes.bfloat16).astype(np.float32)


@case(ints(5, dtype=np.uint8), ints(3, dtype=np.uint32))
def unsigned_tensors(a, b):
    return a[1:4], b


@case(np.complex64([1, 2j, -1 + 3j, 0.5 - 1j, -4]), np.complex64([1j, 2j, 2 - 1j, 3 + 3j, 0.25]))
def complex_product(a, b):
    return a * b


@case(ints(9, dtype=np.int8), ints(9, dtype=np.int16), booleans(9))
def widen(a, b, c):
    return tuple(x.astype(np.int32) for x in (a, a.view(np.uint8), b, b.view(np.uint16), c))


@case(ints(9))
def narrow(a):
    return a.astype(np.int8), a.astype(np.int16)


@case(ints(21), ints(21, dtype=np.int8))
def int_to_float(a, b):
    return tuple(x.astype(np.float32) for x in (a, a.view(np.uint32), b))


@case(floats(21, low=-120, high=120), floats(21, low=0, high=4e9))
def float_to_int(a, b):
    return (
        a.astype(np.int32),
        a.astype(np.int8),
        b.astype(np.uint32).view(np.int32),
        a.view(np.int32),
    )


@case(ints(8, 64), floats(8, 64, low=-1e6, high=1e6), ints(8, 64, dtype=np.int8))
def vector_conversions(a, b, c):
    return a.astype(np.float32), b.astype(np.int32), c.astype(np.int32)

"""Operators that make a tensor from a shape or from attributes."""

import zlib

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.importer.model import RANDOM
from halvik._compiler.importer.node import Node, fixed_axis, operator
from halvik._compiler.program import dims, host, noise, scope
from halvik._compiler.program.dtypes import F32, I32, I64
from halvik._compiler.program.elementary import ceil
from halvik._compiler.program.scalar import Scalar, clamp, known, select
from halvik._compiler.program.shaping import elementwise, replaced, reshape
from halvik._compiler.program.tensor import Tensor, compute, constant, full


@operator("Constant")
def fixed_value(node: Node) -> Tensor:
    ((name, value),) = node.attributes.items()
    return constant(value, F32 if "float" in name else I64 if "int" in name else None)


@operator("ConstantOfShape")
def constant_of_shape(node: Node, shape: Tensor) -> Tensor:
    value = reshape(constant(node["value"]), []) if "value" in node.attributes else full([], 0, F32)
    return full(scope.checked_shape(host.integers(shape)), value[()], value.dtype)


@operator("Range")
def arange(node: Node, *inputs: Tensor) -> Tensor:
    start, limit, delta = (reshape(it, []) for it in inputs)
    host.require_all(lambda it: ~it.equals(0), delta, problem="its step is zero")
    if start.dtype.is_float:
        wanted = elementwise(
            lambda a, b, d: ceil((b - a) / d), start, limit, delta, dtype=start.dtype.computed
        )
        host.require_all(lambda it: it <= 2.0**30, wanted, problem="it has too many elements")
        steps = elementwise(lambda it: clamp(it, 0, 2.0**30), wanted, dtype=I32)
        count = host.integer(steps, (-(2**31), dims.LARGEST))
        first, step = start[()], delta[()]
    else:
        a, b, d = map(host.integer, (start, limit, delta))
        count = dims.maximum(-((a - b) // d), 0)
        first, step = (known(it, I64).to(start.dtype) for it in (a, d))
    shape = scope.checked_shape([count])
    return compute(shape, lambda at: first + at.to(start.dtype) * step, start.dtype)


@operator("EyeLike")
def eye_like(node: Node, x: Tensor) -> Tensor:
    dtype = node.dtype("dtype", x.dtype)
    return compute(x.shape, lambda row, column: (column - row).equals(node.get("k", 0)), dtype)


@operator("Trilu")
def trilu(node: Node, x: Tensor, k: Tensor | None = None) -> Tensor:
    offset = 0 if k is None else host.integer(k)
    offset = dims.maximum(dims.minimum(offset, dims.LARGEST), -dims.LARGEST)

    def element(*at: Scalar) -> Scalar:
        diagonal = at[-1] - at[-2]
        return select(diagonal >= offset if node.get("upper", 1) else diagonal <= offset, x[at], 0)

    return compute(x.shape, element, x.dtype)


@operator("OneHot")
def one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    axis, count = fixed_axis(node.get("axis", -1), indices.rank + 1), host.integer(depth)
    wide = I32 if indices.dtype is I32 else I64

    def element(*at: Scalar) -> Scalar:
        index = indices[replaced(at, axis)].to(wide)
        is_hot = index.equals(at[axis].to(wide)) | index.equals((at[axis] - count).to(wide))
        return select(is_hot, values[1], values[0])

    shape = scope.checked_shape([*indices.shape[:axis], count, *indices.shape[axis:]])
    return compute(shape, element, values.dtype)


@operator(*RANDOM)
def random(node: Node, like: Tensor | None = None) -> Tensor:
    shape = scope.checked_shape(node["shape"] if like is None else like.shape)
    dtype = node.dtype("dtype", F32 if like is None else like.dtype)
    seed = zlib.crc32(repr(node.get("seed", list(node.outputs))).encode())
    if "Normal" in node.op:
        drawn, start, scale = noise.normal(shape, seed), node.get("mean", 0), node.get("scale", 1)
    else:
        drawn, start = noise.uniform(shape, seed), node.get("low", 0)
        scale = node.get("high", 1) - start
    return elementwise(lambda it: it * scale + start, drawn, dtype=dtype)


@operator("Bernoulli")
def bernoulli(node: Node, x: Tensor) -> Tensor:
    # ONNX's function for it would compile, but its draws can't be silenced in the reference.
    raise UnsupportedError("this operator is not supported")

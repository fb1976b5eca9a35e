"""Products of arrays, and convolutions."""

import re
from collections.abc import Callable, Sequence

from halvik._compiler.hlo import arithmetic
from halvik._compiler.hlo.arrays import Array, shape_of
from halvik._compiler.hlo.interpreter import Interpreter, rule
from halvik._compiler.hlo.operations.shapes import padded, reversed_along
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import hot, kernel, scalar, shaping
from halvik._compiler.program.convolution import convolution
from halvik._compiler.program.dtypes import F32, I32, I64
from halvik._compiler.program.reductions import cast, matmul
from halvik._compiler.program.scalar import Scalar, known
from halvik._compiler.program.shaping import elementwise, flatten, reshape, transpose
from halvik._compiler.program.tensor import Tensor, full
from halvik._compiler.program.windows import Axis


def _bilinear(
    op: Operation, a: Array, b: Array, product: Callable[[Tensor, Tensor], Tensor]
) -> Array:
    """A real product, extended to complex operands and to the type that the result is wanted in."""
    kind = op.type
    if 0 in (*a[0].shape, *b[0].shape, *kind.shape):
        return (full(kind.shape, 0, kind.dtype),) * (1 + kind.is_complex)
    floats = [it for it in (kind.dtype, a[0].dtype, b[0].dtype) if it.is_float]
    wide = (
        max(floats, key=lambda it: it.bits).computed
        if floats
        else I64
        if kind.dtype.bits == 64
        else I32
    )

    def widened(x: Tensor) -> Tensor:
        return x if x.dtype.computed is wide else cast(x, wide)

    a, b = (
        tuple(kernel.stored(it) if len(x) + len(y) > 2 else it for it in x)
        for x, y in ((a, b), (b, a))
    )
    terms = [[product(widened(x), widened(y)) for y in b] for x in a]
    real = (
        elementwise(Scalar.__sub__, terms[0][0], terms[1][1])
        if len(a) == len(b) == 2
        else terms[0][0]
    )
    mixed = [it for i, row in enumerate(terms) for j, it in enumerate(row) if i != j]
    imag = elementwise(lambda *it: scalar.total(it), *mixed) if mixed else full(kind.shape, 0, wide)

    def narrowed(x: Tensor) -> Tensor:
        if x.dtype is kind.dtype is wide:
            return x
        return elementwise(lambda it: arithmetic.convert(it, kind.dtype), x, dtype=kind.dtype)

    return tuple(map(narrowed, (real, imag)[: 1 + kind.is_complex]))


def _last_axis(op: Operation) -> int:
    """The result's axis that its reader wants last, where a kernel puts that of its second factor.
    JAX writes the gradient of a layer's weights as a transposed product."""
    (reader, *others), last = op.results[0].readers or [op], len(op.type.shape) - 1
    return (
        reader.integers("permutation")[last]
        if reader.name == "transpose" and not others and last > 0
        else last
    )


@rule("dot_general")
def dot_general(_: Interpreter, op: Operation, left: Array, right: Array) -> list[Array]:
    def arranged(x: Tensor, side: str) -> tuple[Tensor, int]:
        """With its batches first, and one axis to sum over last. And the number of the former."""
        batch, inner = (
            op.field("dot_dimension_numbers", f"{side}_{it}_dimensions")
            for it in ("batching", "contracting")
        )
        x = transpose(x, [*batch, *(it for it in range(x.rank) if it not in batch + inner), *inner])
        lead = x.rank - len(inner)
        return (x if len(inner) == 1 else flatten(x, *range(1, lead + 1))), len(batch)

    def product(a: Tensor, b: Tensor) -> Tensor:
        (a, batches), (b, _) = arranged(a, "lhs"), arranged(b, "rhs")
        if a.dtype.is_float and hot.takes(a, b):

            def factors(at: Sequence[Scalar], k: Sequence[Scalar]) -> tuple[Scalar, Scalar]:
                pair = a.at([*at[: a.rank - 1], *k]), b.at([*at[:batches], *at[a.rank - 1 :], *k])
                return (pair[1], pair[0]) if batches <= _last_axis(op) < a.rank - 1 else pair

            return hot.product(op.type.shape, a.shape[-1:], factors, F32)
        a, b = (flatten(it, batches, it.rank - 1) for it in (a, b))
        return reshape(matmul(a, transpose(b, [0, 2, 1])), op.type.shape)

    return [_bilinear(op, left, right, product)]


def _orders(op: Operation) -> list[list[int]]:
    """The axes of the input, the weights and the result, in the order that `convolution` has."""
    lists = [it.split(", ") for it in re.findall(r"\[(.*?)\]", op.attributes["dimension_numbers"])]
    spatial = [str(it) for it in range(len(lists[0]) - 2)]
    pairs = zip(lists, ("bf", "oi", "bf"), strict=True)
    return [[labels.index(it) for it in (*first, *spatial)] for labels, first in pairs]


@rule("convolution")
def convolve(_: Interpreter, op: Operation, images: Array, weights: Array) -> list[Array]:
    own, theirs, result = _orders(op)
    rank, batches = len(own) - 2, op.integer("batch_group_count")
    groups, counts = (
        batches * op.integer("feature_group_count"),
        [op.type.shape[it] for it in result],
    )
    strides, spreads, dilations = (
        op.integers(it, [1] * rank) for it in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    padding = op.integers("padding", [0] * 2 * rank)

    def product(x: Tensor, w: Tensor) -> Tensor:
        before, after = padding[::2], padding[1::2]
        x, w = transpose(x, own), transpose(w, theirs)
        w = reversed_along(w, [at for at, it in enumerate(op.integers("window_reversal"), 2) if it])
        if batches > 1:
            x = shaping.move_axis(reshape(x, [batches, counts[0], *x.shape[1:]]), 0, 1)
            x = reshape(x, [counts[0], batches * x.shape[2], *x.shape[3:]])
        if min(padding, default=0) < 0 or max(spreads, default=1) > 1:
            # With the channels last, as the kernels read them.
            gaps, zero = [it - 1 for it in spreads], known(0, x.dtype.computed)
            x = padded(
                shaping.move_axis(x, 1, -1), zero, *([0, *it, 0] for it in (before, after, gaps))
            )
            x, before, after = shaping.move_axis(kernel.stored(x), -1, 1), [0] * rank, [0] * rank
        columns = shape_of(x)[2:], shape_of(w)[2:], strides, dilations, before, after, counts[2:]
        axes = [Axis(*it) for it in zip(*columns, strict=True)]
        y = convolution(x, w, axes, groups, counts[1] // groups)
        return transpose(y, [result.index(it) for it in range(y.rank)])

    return [_bilinear(op, images, weights, product)]

"""Operations that make arrays, or move their elements to fixed places."""

from collections.abc import Sequence

import numpy as np

from halvik._compiler.hlo import arithmetic, arrays, syntax
from halvik._compiler.hlo.arrays import Array, shape_of
from halvik._compiler.hlo.interpreter import Held, Interpreter, rearranges, rule
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import scalar, shaping
from halvik._compiler.program.dtypes import BOOL, BY_NAME, I32
from halvik._compiler.program.scalar import Scalar, known, select
from halvik._compiler.program.tensor import MOST_HOST_VALUES, Tensor, compute, constant, full


@rule("constant")
def literal(_: Interpreter, op: Operation) -> list[Array]:
    array = syntax.elements(op.attributes["value"])

    def tensor(part: np.ndarray) -> Tensor:
        if part.size > 1 and not any(part.strides):
            one = constant(part.flat[:1].reshape(()))
            return full(part.shape, one.at([]), one.dtype)
        return constant(part.copy())

    return [tuple(map(tensor, [array[..., 0], array[..., 1]] if op.type.is_complex else [array]))]


@rule("iota")
def iota(_: Interpreter, op: Operation) -> list[Array]:
    kind, axis = op.type, op.integer("iota_dimension")

    def element(*at: Scalar) -> Scalar:
        return arithmetic.convert(at[axis].to(I32), kind.dtype)

    real = compute(kind.shape, element, kind.dtype, _is_small(op))
    return [(real, full(kind.shape, 0, kind.dtype))[: 1 + kind.is_complex]]


def _is_small(op: Operation) -> bool:
    """Whether its result is better off as a constant, where it can be one, than as a formula."""
    return bool(np.prod(op.type.shape) <= MOST_HOST_VALUES)


@rule("create_token", "after_all")
def token(_: Interpreter, op: Operation, *earlier: Array) -> list[Array]:
    return [(full([0], 0, BOOL),)]


@rule("optimization_barrier", "sdy.sharding_constraint", "sdy.reshard", takes_shards=True)
def unchanged(machine: Interpreter, op: Operation, *operands: Held) -> Sequence[Held]:
    """A sharding inside a program changes no value, unless it is one of those that are refused."""
    machine.devices.read(op.attributes.get("sharding", ""))
    return operands


@rearranges("broadcast_in_dim")
def broadcast(op: Operation, x: Tensor) -> Tensor:
    axes = op.integers("broadcast_dimensions")
    return compute(op.type.shape, lambda *at: x.at([at[it] for it in axes]), x.dtype, _is_small(op))


@rearranges("reshape")
def reshape(op: Operation, x: Tensor) -> Tensor:
    return shaping.reshape(x, op.type.shape)


@rearranges("transpose")
def transpose(op: Operation, x: Tensor) -> Tensor:
    return shaping.transpose(x, op.integers("permutation"))


@rearranges("slice")
def slice_(op: Operation, x: Tensor) -> Tensor:
    return shaping.strided(x, op.integers("start_indices"), op.type.shape, op.integers("strides"))


@rearranges("reverse")
def reverse(op: Operation, x: Tensor) -> Tensor:
    return reversed_along(x, op.integers("dimensions"))


def reversed_along(x: Tensor, axes: Sequence[int]) -> Tensor:
    starts = [(size - 1) * (at in axes) for at, size in enumerate(x.shape)]
    steps = [-1 if at in axes else 1 for at in range(x.rank)]
    return shaping.strided(x, starts, x.shape, steps) if axes else x


@rearranges("concatenate")
def concatenate(op: Operation, *parts: Tensor) -> Tensor:
    return shaping.concatenate(parts, op.integer("dimension"))


@rearranges("pad")
def pad(op: Operation, x: Tensor, value: Tensor) -> Tensor:
    amounts = map(op.integers, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    return padded(x, value.at([]), *amounts)


def padded(
    x: Tensor, value: Scalar, before: Sequence[int], after: Sequence[int], between: Sequence[int]
) -> Tensor:
    sizes, steps = shape_of(x), [it + 1 for it in between]
    spans = [max((size - 1) * step + 1, 0) for size, step in zip(sizes, steps, strict=True)]
    if spans == sizes:
        return shaping.pad(x, before, after, value)

    def element(*at: Scalar) -> Scalar:
        places, is_own = [], known(1, BOOL)
        for index, start, end, span, step in zip(at, before, after, spans, steps, strict=True):
            if (start, end, step) != (0, 0, 1):
                inside = scalar.clamp(index - start, 0, max(span - 1, 0))
                is_own &= (index - start).equals(inside / step * step) & known(span > 0, BOOL)
                index = inside / step
            places.append(index)
        return select(is_own, x.at(places), value)

    return compute([sum(it) for it in zip(before, spans, after, strict=True)], element, x.dtype)


@rule("bitcast_convert")
def bitcast(_: Interpreter, op: Operation, given: Array) -> list[Array]:
    """Between types of different widths, of which the narrower has a last axis more."""
    x, dtype = arrays.to_stored(given) if len(given) == 2 else given[0], op.type.dtype
    source, wide = x.dtype, BY_NAME[f"uint{max(x.dtype.bits, dtype.bits, 8)}"]
    shape, ratio = (
        arrays.stored_type(op.type)[0],
        max(source.bits, dtype.bits) // min(source.bits, dtype.bits),
    )
    if source.bits < dtype.bits:
        rows = shaping.reshape(x, [*shape, ratio])

        def joined(*at: Scalar) -> Scalar:
            parts = (arithmetic.to_bits(rows.at([*at, it]), source) for it in range(ratio))
            bits = scalar.total(it.to(wide) << n * source.bits for n, it in enumerate(parts))
            return arithmetic.from_bits(bits, dtype)

        result = compute(shape, joined, dtype)
    else:

        def parted(*at: Scalar) -> Scalar:
            bits = arithmetic.to_bits(x.at(at[:-1]), source) >> (at[-1] * dtype.bits).to(wide)
            return arithmetic.from_bits(bits & (1 << dtype.bits) - 1, dtype)

        result = shaping.reshape(compute([*x.shape, ratio], parted, dtype), shape)
    return [arrays.from_stored(result, op.type) if op.type.is_complex else (result,)]

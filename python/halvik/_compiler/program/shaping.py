"""Moves elements about: broadcasting, reshaping, slicing, joining and padding."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halvik._compiler.errors import InvalidError
from halvik._compiler.program import dims, kernel, scalar, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import DType
from halvik._compiler.program.scalar import Scalar
from halvik._compiler.program.tensor import (
    MOST_HOST_VALUES,
    Tensor,
    compute,
    constant,
    full,
    is_in_memory,
    of_values,
    pending,
    sources_of,
)


def replaced(items: Sequence[Any], axis: int, *new: Any) -> list[Any]:
    """A shape or a list of indices, with any number of others in place of one."""
    return [*items[:axis], *new, *items[axis + 1 :]]


def _is_one_only_with(a: Dim, b: Dim) -> bool:
    """Whether `a` is never 1 unless `b` is."""
    for short, whole in ((a, b), (b, a)):
        atom = dims.atom_of(short)
        if atom and atom.op == "min" and whole in atom.args:
            return dims.is_at_most(2, atom.args[0] + atom.args[1] - whole)
    return dims.equal(a, 1) == 0


def _broadcast_dim(a: Dim, b: Dim) -> Dim:
    a, b = dims.simplify(a), dims.simplify(b)
    if b == 1 or a == b:
        return a
    if a == 1:
        return b
    is_unit = [0 if _is_one_only_with(*it) else dims.equal(it[0], 1) for it in ((a, b), (b, a))]
    problem = f"its dimensions {scope.describe(a, b)} must be equal, or one of them 1"
    scope.require(dims.either(dims.equal(a, b), *is_unit), problem)
    if is_unit[1] == 0:
        return dims.simplify(a if is_unit[0] == 0 and isinstance(a, int) else b)
    return dims.select(is_unit[0], b, a)


def broadcast_shape(*shapes: Sequence[Dim]) -> list[Dim]:
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            result[axis] = _broadcast_dim(result[axis], dim)
    return result


def stretched(x: Tensor, at: Sequence[Scalar]) -> Scalar:
    """The element that broadcasting puts at these indices, which have been seen to allow it."""

    def index(position: Scalar, dim: Dim) -> Scalar:
        if position.op == "known" or dims.same(position.data, dim):
            return position
        return position * (1 - dims.equal(dims.simplify(dim), 1))

    return x.at([index(*it) for it in zip(at[len(at) - x.rank :], x.shape, strict=True)])


def broadcast_to(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """It, stretched to a shape which can't itself stretch."""
    if x.rank > len(shape):
        raise InvalidError(f"{x} has more than {len(shape)} dimensions")
    for dim, target in zip(x.shape, shape[len(shape) - x.rank :], strict=True):
        problem = f"its dimension {scope.describe(dim)} must be 1 or {scope.describe(target)}"
        is_unit = 0 if _is_one_only_with(dim, target) else dims.equal(dim, 1)
        scope.require(dims.either(dims.equal(dim, target), is_unit), problem)
    return compute(shape, lambda *at: stretched(x, at), x.dtype)


def elementwise(
    formula: Callable[..., Scalar], *inputs: Tensor, dtype: DType | None = None
) -> Tensor:
    """Applies a formula with NumPy's broadcasting. A number keeps the type of the first input."""
    shape = broadcast_shape(*(it.shape for it in inputs))
    return compute(
        shape, lambda *at: formula(*(stretched(it, at) for it in inputs)), dtype or inputs[0].dtype
    )


def _rearranged(x: Tensor, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Tensor | None:
    if x.array is not None:
        return constant(move(x.array))
    return None if x.values is None else of_values(move(x.values), x.dtype)


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    if sorted(order) != list(range(x.rank)):
        raise InvalidError(f"{list(order)} is no order of the axes of {x}")
    back = [order.index(it) for it in range(x.rank)]
    return _rearranged(x, lambda it: it.transpose(order)) or compute(
        [x.shape[it] for it in order], lambda *at: x.at([at[it] for it in back]), x.dtype
    )


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = [it for it in range(x.rank) if it != source % x.rank]
    order.insert(target % x.rank, source % x.rank)
    return transpose(x, order)


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    if not dims.same(x.count, dims.product(shape)):
        problem = f"{x} can't have the shape [{', '.join(map(scope.describe, shape))}]"
        scope.require(dims.equal(x.count, dims.product(shape)), problem)
    shape = [dims.simplify(it) for it in shape]
    sizes = [it for it in shape if isinstance(it, int)]
    if len(sizes) == len(shape) and (moved := _rearranged(x, lambda it: it.reshape(sizes))):
        return moved
    if 0 in shape or (x.element is not None and x.element.op == "known"):
        return full(shape, 0 if x.element is None else x.at([0] * x.rank), x.dtype)
    before, after = (
        [n for n, d in enumerate(it) if not dims.same(d, 1)] for it in (x.shape, shape)
    )
    pairs = list(zip(before, after, strict=False))
    if len(before) == len(after) and all(dims.same(x.shape[a], shape[b]) for a, b in pairs):
        axes = dict(pairs)

        def element(*at: Scalar) -> Scalar:
            return x.at([at[axes[it]] if it in axes else 0 for it in range(x.rank)])

        return compute(shape, element, x.dtype)
    if scope.program().library and _stays_a_view(x, shape):
        # Its divisions of indices cancel, or are done once for each matrix.
        view = compute(shape, lambda *at: x.at(regrouped(x.shape, shape, at)[0]), x.dtype)
        return replace(view, cost=0)
    name = kernel.reshaped(kernel.store(x), x, shape)
    return Tensor(tuple(shape), x.dtype, name=name, sources=x.sources)


def regrouped(
    before: Sequence[Dim], after: Sequence[Dim], at: Sequence[Scalar]
) -> tuple[list[Scalar], list[Dim]]:
    """An element's indices before a reshape, and the lengths of the axes that it regroups."""

    def alike(a: Sequence[Dim], b: Sequence[Dim]) -> int:
        return len(list(itertools.takewhile(bool, map(dims.same, a, b))))

    start = alike(before, after)
    kept = alike(before[start:][::-1], after[start:][::-1])
    old, new = before[start : len(before) - kept], after[start : len(after) - kept]
    end = start + len(new)
    return [*at[:start], *unravel(ravel(at[start:end], new), old), *at[end:]], list(old)


def _stays_a_view(x: Tensor, shape: Sequence[Dim]) -> bool:
    """Whether it is a view whose matrices stay whole, that is only split, or that has repeats."""
    if x.element is None or x.cost or is_in_memory(x) or pending(x):
        return False
    if min(x.rank, len(shape)) > 2 and all(map(dims.same, x.shape[-2:], shape[-2:])):
        return True
    _, old = regrouped(x.shape, shape, [scalar.variable(it) for it in shape])
    repeats = not {*x.indices} <= {*scalar.walk(x.element)}
    return len(old) == 1 or (repeats and all(isinstance(it, int) for it in old))


def flatten(x: Tensor, *cuts: int) -> Tensor:
    """It, with the axes between the cuts merged."""
    edges = [0, *cuts, x.rank]
    return reshape(x, [dims.product(x.shape[a:b]) for a, b in itertools.pairwise(edges)])


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector as a tensor that broadcasts along one axis of `rank`."""
    return reshape(x, [x.count, *[1] * (rank - axis % rank - 1)])


def strided(x: Tensor, starts: Sequence[Dim], sizes: Sequence[Dim], steps: Sequence[Dim]) -> Tensor:
    """A slice that the caller has kept in range."""

    def element(*at: Scalar) -> Scalar:
        return x.at([i * step + start for i, start, step in zip(at, starts, steps, strict=True)])

    return compute(sizes, element, x.dtype)


def part(x: Tensor, axis: int, start: Dim, size: Dim) -> Tensor:
    axis %= x.rank
    scope.require(dims.at_most(0, start), f"{x} has no part from {scope.describe(start)}")
    problem = f"{x} has no part of {scope.describe(size)} from {scope.describe(start)}"
    scope.require(dims.at_most(0, size) * dims.at_most(start + size, x.shape[axis]), problem)
    starts = replaced([0] * x.rank, axis, start)
    return strided(x, starts, replaced(x.shape, axis, size), [1] * x.rank)


def item(x: Tensor, position: Dim, axis: int = 0) -> Tensor:
    """One position of an axis, without that axis."""
    return reshape(part(x, axis, position, 1), replaced(x.shape, axis % x.rank))


def anchored(x: Tensor) -> Tensor:
    """A copy that the compiler can't leave out, nor take for another.

    It would let two updates in place share the result of a kernel that has no inputs.
    """
    return elementwise(kernel.opaque, x)


def insert(target: Tensor, x: Tensor, offsets: Sequence[Dim]) -> Tensor:
    """`target`, with `x` in place of a part that the caller has kept in range.

    Nothing else may read `target`, since the compiler may write to it too early, or at every step
    of a loop that it is outside of.
    """
    if x.dtype is not target.dtype:
        raise InvalidError(f"its inputs have different types: {target.dtype}, {x.dtype}")
    if 0 in x.shape or all(map(dims.same, x.shape, target.shape)):
        return target if 0 in x.shape else x
    kept = [axis for axis, dim in enumerate(target.shape) if dim != 1]
    sizes = [x.shape[it] for it in kept]
    source = kernel.reshaped(kernel.store(x), x, sizes)
    place = kernel.window([offsets[it] for it in kept], sizes)
    types = (scope.tensor_type(it, x.dtype) for it in (sizes, target.shape))
    text = (
        f"tensor.insert_slice {source} into {kernel.store(target)}{place} : {' into '.join(types)}"
    )
    name = scope.define(scope.block().body, f"{text} {kernel.location(x)}")
    return Tensor(target.shape, x.dtype, name=name, sources=sources_of((target, x)))


def uninitialised(shape: Sequence[Dim], dtype: DType) -> Tensor:
    # The compiler would make a constant of a `tensor.empty`, and copy that in every call.
    text = f"flow.tensor.alloca : {scope.sized_type(shape, dtype)}"
    return Tensor(tuple(shape), dtype, name=scope.define(scope.block().body, text))


def _is_light(x: Tensor, axis: int) -> bool:
    is_cheap = not is_in_memory(x) and x.cost <= 1 and not pending(x)
    return is_cheap and isinstance(x.shape[axis], int) and axis == x.rank - 1


def _either(a: Tensor, b: Tensor, shape: Sequence[Dim], axis: int) -> Tensor:
    """Two formulas side by side, as the halves of a rotary embedding are, with no dispatch."""
    length = a.shape[axis]

    def element(*at: Scalar) -> Scalar:
        first = a.at(replaced(at, axis, scalar.minimum(at[axis], length - 1)))
        second = b.at(replaced(at, axis, scalar.maximum(at[axis] - length, 0)))
        return scalar.select(at[axis] < length, first, second)

    return compute(shape, element, a.dtype)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    parts = [it for it in parts if it.rank == 0 or it.shape[axis % it.rank] != 0] or parts[:1]
    first = parts[0]
    axis %= first.rank
    shape = replaced(first.shape, axis, 0)
    for x in parts:
        if x.rank != first.rank or x.dtype is not first.dtype:
            raise InvalidError(f"{first} and {x} can't be joined")
        pairs = enumerate(zip(shape, x.shape, strict=True))
        shape = [a + b if at == axis else scope.agree(a, b) for at, (a, b) in pairs]
    if len(parts) == 1:
        return first
    if all(it.array is not None for it in parts):
        return constant(np.concatenate([it.array for it in parts], axis))
    if all(it.is_known for it in parts) and dims.is_at_most(dims.product(shape), MOST_HOST_VALUES):
        tables: list[Any] = [it.values if it.array is None else it.array.tolist() for it in parts]
        return of_values(np.concatenate([np.array(it, object) for it in tables], axis), first.dtype)
    if scope.program().library and len(parts) == 2 and all(_is_light(it, axis) for it in parts):
        return _either(parts[0], parts[1], shape, axis)
    result, offset = (
        uninitialised([dims.simplify(it) for it in shape], first.dtype),
        shape[axis] * 0,
    )
    for x in parts:
        result = insert(result, x, replaced([0] * x.rank, axis, offset))
        offset += x.shape[axis]
    return result


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis %= parts[0].rank + 1
    return concatenate([reshape(it, [*it.shape[:axis], 1, *it.shape[axis:]]) for it in parts], axis)


def pad(x: Tensor, before: Sequence[Dim], after: Sequence[Dim], value: Scalar) -> Tensor:
    """It, with a value around it. An amount that is negative removes elements."""
    if all(it == 0 for it in (*before, *after)):
        return x
    shape = scope.checked_shape(
        [a + it + b for a, it, b in zip(before, x.shape, after, strict=True)]
    )
    offsets = [dims.maximum(it, 0) for it in before]
    for axis, amounts in enumerate(zip(before, after, strict=True)):
        start, end = (dims.maximum(-it, 0) for it in amounts)
        if (start, end) != (0, 0):
            # More may be removed at one end than there is, out of what is added at the other.
            size = dims.maximum(x.shape[axis] - start - end, 0)
            x = part(x, axis, dims.minimum(start, x.shape[axis]), size)
            offsets[axis] = dims.minimum(offsets[axis], shape[axis])
    if x.array is not None and all(isinstance(it, int) for it in (*shape, *offsets)):
        inner = x

        def element(*at: Scalar) -> Scalar:
            inside = [index - offset for index, offset in zip(at, offsets, strict=True)]
            return scalar.select(is_inside(inside, inner.shape), inner.near(inside), value)

        if x.array.size:
            return compute(shape, element, x.dtype)
    return insert(full(shape, value, x.dtype), x, offsets)


def is_inside(indices: Sequence[Scalar], shape: Sequence[Dim]) -> Scalar:
    inside = scalar.known(0).equals(0)
    for index, dim in zip(indices, shape, strict=True):
        inside = inside & (index >= 0) & (index < dim)
    return inside


def unravel(position: Scalar, shape: Sequence[Dim]) -> list[Scalar]:
    """The indices of an element, from its position in row-major order."""
    indices = []
    for dim in reversed(shape[1:]):
        divisor = dims.maximum(dim, 1)
        indices.append(position % divisor)
        position = position / divisor
    return [position, *reversed(indices)][: len(shape)]


def ravel(indices: Sequence[Scalar], shape: Sequence[Dim]) -> Scalar:
    position = scalar.known(0)
    for index, dim in zip(indices, shape, strict=True):
        position = position * dim + index
    return position

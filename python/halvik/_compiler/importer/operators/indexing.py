"""Operators that read or write the elements that another tensor names. Every index is checked."""

from collections.abc import Callable

from halvik._compiler.errors import InvalidError
from halvik._compiler.importer.node import Node, fixed, operator
from halvik._compiler.program import dims, host, kernel, scope
from halvik._compiler.program.dtypes import I32, I64, INDEX
from halvik._compiler.program.scalar import Scalar, clamp, known, maximum
from halvik._compiler.program.scatter import scatter, true_positions
from halvik._compiler.program.shaping import (
    concatenate,
    elementwise,
    flatten,
    item,
    ravel,
    replaced,
    reshape,
    unravel,
)
from halvik._compiler.program.tensor import Tensor, compute, full

_COMBINERS = {"none": None, "add": "add", "mul": "mul", "max": "max", "min": "min", "mean": "add"}


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    position, end = host.checked_indices(indices, x.shape[axis]), axis + indices.rank
    return compute(
        replaced(x.shape, axis, *indices.shape),
        lambda *at: x.at([*at[:axis], position(indices[at[axis:end]]), *at[end:]]),
        x.dtype,
    )


@operator("Gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return take(x, indices, node.axis(x.rank, 0))


def _element_places(node: Node, x: Tensor, indices: Tensor) -> Callable[..., list[Scalar]]:
    axis = node.axis(x.rank, 0)
    for at, (size, dim) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if at != axis:
            scope.require(dims.at_most(size, dim), f"its indices {indices} don't fit in {x}")
    position = host.checked_indices(indices, x.shape[axis])
    return lambda *at: replaced(at, axis, position(indices[at]))


@operator("GatherElements")
def gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    place = _element_places(node, x, indices)
    return compute(indices.shape, lambda *at: x.at(place(*at)), x.dtype)


def _tuple_places(x: Tensor, indices: Tensor, first: int) -> Callable[..., list[Scalar]]:
    """The places that the last axis of `indices` names, on the axes of `x` from `first` on."""
    depth = fixed(indices.shape[-1], "number of indices for an element")
    if first + depth > x.rank:
        raise InvalidError(f"it has {depth} indices for an element of {x}")
    columns = [item(kernel.stored(indices), it, -1) for it in range(depth)]
    checked = [(it, host.checked_indices(it, x.shape[at])) for at, it in enumerate(columns, first)]
    return lambda *at: [position(column[at]) for column, position in checked]


@operator("GatherND")
def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    shared, outer = node.get("batch_dims", 0), indices.rank - 1
    for pair in zip(x.shape[:shared], indices.shape, strict=False):
        scope.agree(*pair)
    place = _tuple_places(x, indices, shared)
    return compute(
        [*indices.shape[:-1], *x.shape[shared + fixed(indices.shape[-1], "depth") :]],
        lambda *at: x.at([*at[:shared], *place(*at[:outer]), *at[outer:]]),
        x.dtype,
    )


def _mean(total: Scalar, count: Scalar) -> Scalar:
    """An integer's is rounded down."""
    divisor = maximum(count, 1).to(total.dtype)
    quotient = total / divisor
    return quotient if total.dtype.is_float else quotient - (total % divisor < 0).to(total.dtype)


def _scatter(node: Node, x: Tensor, depth: int, rows: Tensor, updates: Tensor) -> Tensor:
    """`rows` are positions among the first `depth` axes, and `updates` has a part for each."""
    scope.require(dims.at_most(x.count, dims.LARGEST), f"{x} has too many elements")
    if updates.dtype is not x.dtype or updates.rank != rows.rank + x.rank - depth:
        raise InvalidError(f"{updates} can't update {x} with these indices")
    for pair in zip(updates.shape, [*rows.shape, *x.shape[depth:]], strict=True):
        scope.agree(*pair)
    matrix, updates, rows = flatten(x, depth), flatten(updates, rows.rank), flatten(rows)
    result = scatter(matrix, rows, updates, node.choice("reduction", _COMBINERS))
    if node.get("reduction") == "mean":
        ones = (full([it.shape[0], 1], 1, I32) for it in (matrix, rows))
        counts = scatter(next(ones), rows, next(ones), "add")
        result = elementwise(_mean, result, counts)
    return reshape(result, x.shape)


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    place = _element_places(node, x, indices)
    rows = compute(indices.shape, lambda *at: ravel(place(*at), x.shape), I32)
    return _scatter(node, x, x.rank, rows, updates)


@operator("ScatterND")
def scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    place, depth = _tuple_places(x, indices, 0), fixed(indices.shape[-1], "depth")
    rows = compute(indices.shape[:-1], lambda *at: ravel(place(*at), x.shape[:depth]), I32)
    return _scatter(node, x, depth, rows, updates)


@operator("TensorScatter")
def tensor_scatter(node: Node, x: Tensor, update: Tensor, starts: Tensor | None = None) -> Tensor:
    axis = node.axis(x.rank, -2)
    room, count = x.shape[axis], update.shape[axis]
    wraps = node.choice("mode", {"linear": False, "circular": True})
    starts = starts or full(x.shape[:1], 0, I64)
    scope.require(dims.at_most(count, room), f"{update} doesn't fit in {x}")
    last = dims.LARGEST - count if wraps else room - count
    host.require_all(
        lambda it: (it >= 0) & (it <= last), starts, problem="a write index is out of range"
    )

    def place(*at: Scalar) -> Scalar:
        position = clamp(starts[at[0]].to(INDEX), 0, last) + at[axis]
        return ravel([*at[:axis], position % dims.maximum(room, 1)], x.shape[: axis + 1])

    rows = compute([*x.shape[:axis], count], place, I32)
    return _scatter(node, x, axis + 1, rows, update)


@operator("NonZero")
def non_zero(node: Node, x: Tensor) -> Tensor:
    found = true_positions(x)

    def row(axis: int) -> Tensor:
        return compute(
            [1, found.shape[0]], lambda _, at: unravel(found[at].to(INDEX), x.shape)[axis]
        )

    if x.rank == 0:
        return full([0, found.shape[0]], known(0, I64), I64)
    return concatenate([row(it) for it in range(x.rank)], 0)


@operator("Compress")
def compress(node: Node, x: Tensor, condition: Tensor) -> Tensor:
    x = x if "axis" in node.attributes else flatten(x)
    return take(x, true_positions(condition), node.axis(x.rank, 0))

"""Combines the elements of sliding windows, and passes gradients back through them."""

from collections.abc import Callable, Sequence

from halvik._compiler.hlo import arrays
from halvik._compiler.hlo.arrays import Array, shape_of
from halvik._compiler.hlo.interpreter import Interpreter, rule
from halvik._compiler.hlo.operations.reductions import is_identity, rounded, usual_operation
from halvik._compiler.hlo.operations.shapes import padded, reversed_along
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import (
    control,
    hot,
    kernel,
    reductions,
    scalar,
    scope,
    shaping,
    windows,
)
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import BOOL, I32, INDEX
from halvik._compiler.program.scalar import Scalar, known, select
from halvik._compiler.program.tensor import Tensor, compute
from halvik._compiler.program.windows import Axis

_UNROLLED = 9


def _axes(op: Operation, counts: Sequence[int]) -> list[Axis]:
    shape = op.operands[0].type.shape
    sizes, strides, dilations = (
        op.integers(f"window_{it}", [1] * len(shape))
        for it in ("dimensions", "strides", "dilations")
    )
    padding = op.integers("padding", [0] * 2 * len(shape))
    columns = shape, sizes, strides, dilations, padding[::2], padding[1::2], counts
    return [Axis(*it) for it in zip(*columns, strict=True)]


def _moves(axis: Axis) -> bool:
    return (axis.size, axis.stride, axis.before, axis.after) != (1, 1, 0, 0)


@rule("reduce_window")
def reduce_window(machine: Interpreter, op: Operation, *operands: Array) -> Sequence[Array]:
    (region,), count, axes = op.regions, len(op.results), _axes(op, op.type.shape)
    parts, firsts = arrays.flat(operands[:count]), arrays.flat(operands[count:])
    combine, name = machine.formula(region), usual_operation(region)
    name = name if name and is_identity(firsts[0], name) and firsts[0].dtype is not BOOL else None
    gaps = [it - 1 for it in op.integers("base_dilations", [1] * len(axes))]
    moving = [at for at, it in enumerate(axes) if _moves(it)]
    x, is_plain = parts[0], moving and not any(gaps) and 0 not in op.type.shape
    if is_plain and len(moving) == 1 and _is_running(axis := axes[moving[0]]):
        flipped = moving * (axis.before == 0)
        parts = [reversed_along(it, flipped) for it in parts]
        if name:
            parts = [
                rounded(
                    reductions.cumulative(
                        name, reductions.cast(parts[0], x.dtype.computed), moving[0]
                    ),
                    x,
                )
            ]
        else:
            parts = _running(parts, firsts, moving[0], combine)
        return arrays.grouped((reversed_along(it, flipped) for it in parts), operands[:count])
    before, after = ([arrays.fixed(getattr(it, end)) for it in axes] for end in ("before", "after"))
    is_usual = (
        is_plain and min(before + after) >= 0 and len(moving) < len(axes) and x.dtype.is_float
    )
    if is_usual and name in ("add", "max") and hot.takes(x) and scope.library().pools:
        return [(rounded(_pooled(name, x, axes, moving), x),)]
    sources = [
        kernel.stored(padded(it, first.at([]), before, after, gaps))
        for it, first in zip(parts, firsts, strict=True)
    ]

    def element(*at: Scalar) -> Sequence[Scalar]:
        def step(taps: Sequence[Scalar], *so_far: Scalar) -> list[Scalar]:
            return combine(*so_far, *(it.at(windows.places(axes, at, taps)) for it in sources))

        return scalar.fold([it.size for it in axes], [it.at([]) for it in firsts], step)

    results = arrays.tensors(op.type.shape, (it.dtype for it in firsts), element)
    return arrays.grouped(results, operands[:count])


def _is_running(axis: Axis) -> bool:
    """Whether each window has all the elements up to its own, or all those from it on."""
    is_whole = (axis.size, axis.stride, axis.dilation) == (axis.length, 1, 1)
    return is_whole and {axis.before, axis.after} == {0, axis.length - 1}


def _running(
    parts: Sequence[Tensor],
    firsts: Sequence[Tensor],
    axis: int,
    combine: Callable[..., list[Scalar]],
) -> list[Tensor]:
    """Each pass doubles the number of elements that a result has."""
    shape, dtypes = shape_of(parts[0]), [it.dtype for it in parts]

    def double(number: Dim, so_far: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        def element(*at: Scalar) -> list[Scalar]:
            place = at[axis] - (known(1) << number)
            earlier = shaping.replaced(at, axis, scalar.maximum(place, 0))
            own = [it.at(at) for it in so_far]
            both = combine(*(it.at(earlier) for it in so_far), *own)
            return [select(place < 0, *it) for it in zip(own, both, strict=True)]

        return 1, arrays.tensors(shape, dtypes, element)

    totals = control.repeat((shape[axis] - 1).bit_length(), parts, double)
    return arrays.tensors(
        shape,
        dtypes,
        lambda *at: combine(*(it.at([]) for it in firsts), *(it.at(at) for it in totals)),
    )


def _pooled(op: str, x: Tensor, axes: Sequence[Axis], moving: Sequence[int]) -> Tensor:
    order = [*(it for it in range(x.rank) if it not in moving), *moving]
    x, own, lead = shaping.transpose(x, order), [axes[it] for it in moving], x.rank - len(moving)
    result = hot.pooled(
        op,
        [axes[it].count for it in order],
        [it.size for it in own],
        lambda at, taps: windows.element(x, own, at[:lead], at[lead:], taps),
    )
    return shaping.transpose(result, [order.index(it) for it in range(x.rank)])


@rule("select_and_scatter")
def select_and_scatter(machine: Interpreter, op: Operation, *operands: Array) -> list[Array]:
    (x,), (source,), (first,) = operands
    axes, (keeps, combine) = _axes(op, shape_of(source)), map(machine.formula, op.regions)
    sizes = [it.size for it in axes]

    def chosen_tap(*at: Scalar) -> Scalar:
        def step(taps: Sequence[Scalar], best: Scalar, chosen: Scalar) -> list[Scalar]:
            places, is_inside = [], known(1, BOOL)
            for axis, place in zip(axes, windows.places(axes, at, taps), strict=True):
                if (axis.before, axis.after) != (0, 0):
                    is_inside &= shaping.is_inside([place - axis.before], [axis.length])
                    place = scalar.clamp(place - axis.before, 0, axis.length - 1)
                places.append(place)
            value = x.at(places)
            wins = is_inside & ((chosen < 0) | ~keeps(best, value)[0])
            return [
                select(wins, value, best),
                select(wins, shaping.ravel(taps, sizes).to(I32), chosen),
            ]

        return scalar.fold(sizes, [known(0, x.dtype.computed), known(-1, I32)], step, _UNROLLED)[1]

    chosen = kernel.stored(compute(source.shape, chosen_tap, I32))

    def element(*at: Scalar) -> Scalar:
        def step(turns: Sequence[Scalar], so_far: Scalar) -> list[Scalar]:
            taps, places, is_hit = [], [], known(1, BOOL)
            for axis, index, turn in zip(axes, at, turns, strict=True):
                window, tap = index, known(0)
                if _moves(axis):
                    place = index + axis.before
                    window = scalar.maximum(place, 0) / axis.stride - turn
                    tap = place - window * axis.stride
                    is_hit &= shaping.is_inside([window, tap], [axis.count, axis.size])
                    window = scalar.clamp(window, 0, axis.count - 1)
                taps.append(tap)
                places.append(window)
            is_hit &= chosen.at(places).to(INDEX).equals(shaping.ravel(taps, sizes))
            return [select(is_hit, combine(so_far, source.at(places))[0], so_far)]

        turns = [-(-arrays.fixed(it.size) // it.stride) for it in axes]
        return scalar.fold(turns, [first.at([])], step, _UNROLLED)[0]

    return [(compute(x.shape, element, x.dtype),)]

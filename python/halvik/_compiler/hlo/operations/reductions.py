"""Combines an array's elements along axes."""

from collections.abc import Callable, Sequence

from halvik._compiler.hlo import arrays
from halvik._compiler.hlo.arrays import Array, shape_of
from halvik._compiler.hlo.interpreter import Interpreter, rule, sole_operation
from halvik._compiler.hlo.syntax import Operation, Region
from halvik._compiler.program import kernel, narrow, reductions, scalar, shaping
from halvik._compiler.program.dtypes import BOOL
from halvik._compiler.program.scalar import Scalar
from halvik._compiler.program.shaping import replaced
from halvik._compiler.program.tensor import Tensor

_USUAL = {"add": "add", "multiply": "mul", "minimum": "min", "maximum": "max"}
_LOGICAL = {
    "and": "min",
    "minimum": "min",
    "multiply": "min",
    "or": "max",
    "maximum": "max",
    "add": "max",
}
_BLOCK = 512
"""One thread combines at most this many elements."""


def usual_operation(region: Region) -> str | None:
    """The name that `program` has for what a region does, if it has one."""
    names = _LOGICAL if region.results[0].type.dtype is BOOL else _USUAL
    return names.get(sole_operation(region) or "")


def is_identity(first: Tensor, op: str) -> bool:
    return first.at([]).is_number(reductions.identity(op, first.dtype).data)


def rounded(x: Tensor, like: Tensor) -> Tensor:
    """A result that was computed with more digits, in the type of its operand."""
    dtype = like.dtype
    return (
        x
        if x.dtype is dtype is dtype.computed
        else shaping.elementwise(lambda it: narrow.converted(it, dtype), x, dtype=dtype)
    )


@rule("reduce")
def reduce(machine: Interpreter, op: Operation, *operands: Array) -> Sequence[Array]:
    (region,), count, axes = op.regions, len(op.results), op.integers("dimensions")
    parts, firsts = arrays.flat(operands[:count]), arrays.flat(operands[count:])
    combine, dtypes = machine.formula(region), [it.dtype for it in firsts]
    if any(parts[0].shape[it] == 0 for it in axes):
        results = arrays.tensors(op.type.shape, dtypes, lambda *_: [it.at([]) for it in firsts])
        return arrays.grouped(results, operands[:count])
    if name := usual_operation(region):
        parts = [rounded(reductions.reduce(name, parts[0], axes), firsts[0])]
    else:
        for axis in sorted(axes, reverse=True):
            while parts[0].shape[axis] != 1:
                parts = _in_blocks(parts, axis, combine)
    parts = [shaping.reshape(it, op.type.shape) for it in parts]
    if name and is_identity(firsts[0], name):
        return [tuple(parts)]

    def element(*at: Scalar) -> list[Scalar]:
        return combine(*(it.at([]) for it in firsts), *(it.at(at) for it in parts))

    return arrays.grouped(arrays.tensors(op.type.shape, dtypes, element), operands[:count])


def _in_blocks(
    parts: Sequence[Tensor], axis: int, combine: Callable[..., list[Scalar]]
) -> list[Tensor]:
    """One element for each block of an axis."""
    length = shape_of(parts[0])[axis]
    blocks = -(-length // _BLOCK)

    def element(*at: Scalar) -> list[Scalar]:
        start = at[axis] * _BLOCK if blocks > 1 else scalar.known(0)

        def read(place: Scalar) -> list[Scalar]:
            return [it.at(replaced(at, axis, place)) for it in parts]

        count = scalar.minimum(length - start, _BLOCK) - 1
        return scalar.loop(count, read(start), lambda n, *it: combine(*it, *read(start + n + 1)))

    results = arrays.tensors(
        replaced(parts[0].shape, axis, blocks), (it.dtype for it in parts), element
    )
    return [kernel.stored(it) for it in results] if blocks > 1 else results

"""A program's values, each of which is one tensor, or two for the parts of complex numbers."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from halvik._compiler.hlo import arithmetic
from halvik._compiler.hlo.elementwise import Element
from halvik._compiler.hlo.syntax import Type
from halvik._compiler.program import dims, kernel, scalar, shaping
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import BOOL, I32, INDEX, DType
from halvik._compiler.program.scalar import Operand, Scalar
from halvik._compiler.program.tensor import Tensor, compute

Array = tuple[Tensor, ...]
_Part = TypeVar("_Part")


def fixed(dim: Dim) -> int:
    """JAX's dimensions all are."""
    return dims.evaluate(dim, {})


def shape_of(x: Tensor) -> list[int]:
    return [fixed(it) for it in x.shape]


def flat(items: Iterable[Sequence[_Part]]) -> list[_Part]:
    return [part for it in items for part in it]


def grouped(parts: Iterable[_Part], like: Iterable[Sequence[object]]) -> list[tuple[_Part, ...]]:
    """Undoes `flat`."""
    rest = iter(parts)
    return [tuple(itertools.islice(rest, len(it))) for it in like]


def element(x: Array, at: Sequence[Operand]) -> Element:
    return tuple(it.at(at) for it in x)


def tensors(
    shape: Sequence[Dim], dtypes: Iterable[DType], formula: Callable[..., Sequence[Scalar]]
) -> list[Tensor]:
    """One for each of the values that a formula gives."""

    def one(number: int, dtype: DType) -> Tensor:
        return compute(shape, lambda *at: formula(*at)[number], dtype)

    return list(itertools.starmap(one, enumerate(dtypes)))


def clamped(index: Scalar, most: int) -> tuple[Scalar, Scalar]:
    """An integer of any type as a position from 0 to `most`, and whether it was one already."""
    index = index.to(I32) if index.dtype.bits < 32 else index
    inside = scalar.clamp(index, 0, most)
    return inside.to(INDEX), inside.equals(index)


def stored_type(kind: Type) -> tuple[list[int], DType]:
    """That of the tensor in which the plugin keeps such an array: see `pjrt/src/shape.rs`."""
    return [*kind.shape, *[2] * kind.is_complex], kind.dtype.stored


def from_stored(x: Tensor, kind: Type) -> Array:
    if kind.is_complex:
        return tuple(shaping.item(x, it, -1) for it in (0, 1))
    if kind.dtype.is_integer and kind.dtype.bits < 8:
        return (
            shaping.elementwise(
                lambda it: arithmetic.from_bits(it, kind.dtype), x, dtype=kind.dtype
            ),
        )
    return (replace(x, dtype=kind.dtype),)


def to_stored(x: Array) -> Tensor:
    first, last = x[0], x[-1]
    if len(x) == 2:

        def part(*at: Scalar) -> Scalar:
            return scalar.select(at[-1].equals(0), first.at(at[:-1]), last.at(at[:-1]))

        return compute([*first.shape, 2], part, first.dtype)
    if first.dtype.is_integer and first.dtype.bits < 8:
        bits = lambda it: arithmetic.to_bits(it, first.dtype)  # noqa: E731
        return shaping.elementwise(bits, first, dtype=first.dtype.stored)
    if first.dtype is BOOL or first.dtype is not first.dtype.stored:
        return Tensor(first.shape, first.dtype.stored, name=kernel.store(first))
    return first

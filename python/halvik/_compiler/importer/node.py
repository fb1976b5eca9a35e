"""A node as an operator's definition sees it, and the table of those definitions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import onnx

from halvik._compiler.errors import InvalidError, UnsupportedError
from halvik._compiler.importer.model import element_type
from halvik._compiler.program import dims, host, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import DType
from halvik._compiler.program.tensor import Tensor

Value: TypeAlias = Tensor | list[Tensor] | None
"""A tensor, a sequence whose length is known, or nothing."""
Definition = TypeVar("Definition", bound=Callable[..., Any])
Choice = TypeVar("Choice")

OPERATORS: dict[tuple[str, str], Callable[..., Any]] = {}
"""By domain and name. Each takes a node and its inputs, and gives a value or a tuple of them."""
MICROSOFT = "com.microsoft"


def operator(*names: str, domain: str = "") -> Callable[[Definition], Definition]:
    def register(definition: Definition) -> Definition:
        OPERATORS.update({(domain, name): definition for name in names})
        return definition

    return register


@dataclass(frozen=True)
class Node:
    op: str
    opset: int
    attributes: Mapping[str, Any]
    """Strings are decoded, and tensors are arrays."""
    outputs: Sequence[str]
    run: Callable[[onnx.GraphProto, Sequence[Value]], list[Value]]
    """Gives the outputs of a subgraph."""

    def __getitem__(self, name: str) -> Any:
        if name not in self.attributes:
            raise InvalidError(f"it lacks the attribute `{name}`")
        return self.attributes[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def choice(self, name: str, options: Mapping[Any, Choice]) -> Choice:
        """The option that an attribute names. The first is the default."""
        value = self.get(name, next(iter(options)))
        if value not in options:
            raise UnsupportedError(f"{name}={value} is not supported")
        return options[value]

    def one_of(self, name: str, *options: str) -> str:
        return self.choice(name, {it: it for it in options})

    def refuse(self, **given: object) -> None:
        """Refuses each attribute or input that is there, or not zero."""
        for name, value in given.items():
            if isinstance(value, Tensor) or value:
                raise UnsupportedError(f"it is not supported with `{name}`")

    def dtype(self, name: str, default: DType) -> DType:
        return element_type(self[name]) if self.get(name) else default

    def axis(self, rank: int, default: int | None = None) -> int:
        return fixed_axis(self["axis"] if default is None else self.get("axis", default), rank)

    def integers(self, name: str, given: Tensor | None) -> list[Dim] | None:
        """What is an input in newer opsets, and an attribute in older ones."""
        return host.integers(given) if given is not None else self.get(name)

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])


def any_axis(axis: Dim, rank: int) -> Dim:
    """An axis that may count from the end, and may be known only in a call."""
    inside = dims.at_most(-rank, axis) * dims.less(axis, rank)
    scope.require(inside, f"its axis {scope.describe(axis)} is out of range for rank {rank}")
    return dims.select(dims.less(axis, 0), axis + rank, axis)


def fixed_axis(axis: Dim, rank: int) -> int:
    return fixed(any_axis(axis, rank), "axis")


def fixed(dim: Dim, what: str) -> int:
    if not isinstance(dim := dims.simplify(dim), int):
        raise UnsupportedError(f"its {what} must be known before the model runs")
    return dim


def named_axes(axes: Sequence[Dim], rank: int) -> list[Dim]:
    """For each axis of a tensor, the condition that it is among these."""
    marks = by_axis(axes, [1] * len(axes), [0] * rank)
    scope.require(dims.equal(sum(marks), len(axes)), "it names an axis twice")
    return marks


def by_axis(
    axes: Sequence[Dim] | None, values: Sequence[Dim], defaults: Sequence[Dim]
) -> list[Dim]:
    """The defaults, with a value for each of the axes, or else for the first ones."""
    result = list(defaults)
    axes = range(len(values)) if axes is None else axes
    if len(axes) != len(values):
        raise InvalidError(f"it has {len(values)} values for {len(axes)} axes")
    for axis, value in zip(axes, values, strict=True):
        axis = any_axis(axis, len(result))
        result = [dims.select(dims.equal(axis, at), value, it) for at, it in enumerate(result)]
    return result

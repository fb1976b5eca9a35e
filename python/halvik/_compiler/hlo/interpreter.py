"""Walks a program's regions, and chooses which of their values go in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from halvik._compiler.errors import RefusalError, UnsupportedError
from halvik._compiler.hlo import arrays, elementwise
from halvik._compiler.hlo.arrays import Array
from halvik._compiler.hlo.elementwise import Element
from halvik._compiler.hlo.sharding import Devices, Shard, held
from halvik._compiler.hlo.syntax import Operation, Region, Value
from halvik._compiler.program import kernel, scope
from halvik._compiler.program.scalar import Scalar
from halvik._compiler.program.tensor import Tensor, pending

Held = Array | Shard
Rule = Callable[..., Sequence[Held]]
"""From the interpreter, an operation and its operands, to its results."""

_RULES: dict[str, Rule] = {}
_TAKES_SHARDS: set[str] = set()
_VIEWS = ("broadcast_in_dim", "reshape", "reverse", "slice", "transpose")
_MOST_SHARED_COST = 16
"""A formula of up to this cost is computed again by each kernel that reads it."""
_LONGEST_CHAIN = 400
"""The operations in a row that a kernel may have. The compiler's time grows faster than they."""


def rule(*names: str, takes_shards: bool = False) -> Callable[[Rule], Rule]:
    """Unless it takes shards, a rule gets whole arrays."""

    def add(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, function))
        _TAKES_SHARDS.update(names if takes_shards else ())
        return function

    return add


def rearranges(*names: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """For a function of an operation and tensors that only moves elements, and so treats the two
    parts of complex ones alike."""

    def add(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @rule(*names)
        def by_parts(_: Interpreter, op: Operation, *operands: Array) -> list[Array]:
            parts = range(1 + op.type.is_complex)
            return [tuple(function(op, *(it[at % len(it)] for it in operands)) for at in parts)]

        return function

    return add


def _forks(region: Region) -> dict[Value, bool]:
    """The values that several kernels would compute, each with whether it must be computed once."""
    kernels: dict[Value, set[object]] = defaultdict(set)
    exact = set(region.results)
    for it in region.results:
        kernels[it].add(it)
    for op in reversed(region.operations):
        is_formula = elementwise.is_one(op) or op.name in _VIEWS
        readers = kernels[op.results[0]] if is_formula else set()
        # Two kernels may round a formula differently, and a maximum's gradient looks for its equal.
        if op.name == "compare" and op.word("comparison_direction") in ("EQ", "NE"):
            exact.update(it for it in op.operands if it.type.dtype.is_float)
        for it in op.reads():
            kernels[it] |= readers if len(readers) == 1 else {op}
    return {value: value in exact for value, readers in kernels.items() if len(readers) > 1}


class Interpreter:
    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self.in_place: set[Operation] = set()
        """The updates whose loop owns their array."""
        self._values: dict[Value, Held] = {}
        self._depths: dict[Value, int] = defaultdict(int)

    def __getitem__(self, value: Value) -> Array:
        return self.devices.whole(self._values[value])

    def run(
        self,
        region: Region,
        arguments: Iterable[Held],
        place: Callable[[Value, Held], Held] = lambda _, it: it,
    ) -> list[Held]:
        """`place` is given each value as it is made, and may move it to where it is wanted."""
        self._values.update(zip(region.arguments, arguments, strict=True))
        forks = _forks(region)
        for op in region.operations:
            try:
                with scope.about(f"`{op.name}`"):
                    for value, it in zip(op.results, self._apply(op), strict=True):
                        self._values[value] = place(value, it)
                    self._store(op, forks)
            except RefusalError as error:
                error.blame(f"`{op.name}`")
                raise
        return [self._values[it] for it in region.results]

    def call(self, region: Region, arguments: Iterable[Array]) -> list[Array]:
        """The same, for whole arrays."""
        return [self.devices.whole(it) for it in self.run(region, arguments)]

    def _store(self, op: Operation, forks: dict[Value, bool]) -> None:
        depth = 1 + max((self._depths[it] for it in op.operands), default=0)
        for value in op.results:
            x = self._values[value]
            for part in x.part if isinstance(x, Shard) else x:
                most = 0 if forks.get(value) else _MOST_SHARED_COST
                if depth > _LONGEST_CHAIN or (
                    value in forks and (part.cost > most or pending(part))
                ):
                    kernel.stored(part)
                    depth = 0
            self._depths[value] = depth if elementwise.is_one(op) or op.name in _VIEWS else 0

    def _apply(self, op: Operation) -> Sequence[Held]:
        if elementwise.is_one(op):
            return [self._elementwise(op)]
        if op.name not in _RULES:
            raise UnsupportedError("Halvik doesn't implement it")
        if op.name in _TAKES_SHARDS:
            return _RULES[op.name](self, op, *(self._values[it] for it in op.operands))
        for it in op.reads():
            # Here, since what is gathered inside a branch or a loop is out of reach afterwards.
            if isinstance(self._values.get(it), Shard) and len(scope.program().blocks) == 1:
                self._values[it] = self[it]
        return _RULES[op.name](self, op, *(self[it] for it in op.operands))

    def _elementwise(self, op: Operation) -> Held:
        operands, kind = [self._values[it] for it in op.operands], op.type
        shardings = (it.sharding for it in operands if isinstance(it, Shard))
        sharding = next(shardings, self.devices.replicated(len(kind.shape)))
        parts = [
            self.devices.part(x, sharding) if value.type.shape else self[value]
            for x, value in zip(operands, op.operands, strict=True)
        ]

        def formula(*at: Scalar) -> Element:
            return elementwise.apply(op, [arrays.element(it, at[: it[0].rank]) for it in parts])

        dtypes = [kind.dtype] * (1 + kind.is_complex)
        return held(tuple(arrays.tensors(sharding.local(kind).shape, dtypes, formula)), sharding)

    def formula(self, region: Region) -> Callable[..., list[Scalar]]:
        """A region of scalars, as a function from its arguments' parts to its results'."""

        def apply(*parts: Scalar) -> list[Scalar]:
            like: list[Any] = [range(1 + it.type.is_complex) for it in region.arguments]
            known = dict(zip(region.arguments, arrays.grouped(parts, like), strict=True))

            def get(value: Value) -> Element:
                return known.get(value) or arrays.element(self[value], [0] * len(value.type.shape))

            for op in region.operations:
                if op.name == "constant":
                    (self._values[op.results[0]],) = self._apply(op)
                elif elementwise.is_one(op) and set(op.type.shape) <= {1}:
                    known[op.results[0]] = elementwise.apply(op, [get(it) for it in op.operands])
                elif op.name in _VIEWS and set(op.operands[0].type.shape + op.type.shape) <= {1}:
                    known[op.results[0]] = get(op.operands[0])
                else:
                    raise UnsupportedError(
                        f"`{op.name}` in its function of elements is not supported"
                    )
            return arrays.flat(map(get, region.results))

        return apply


def sole_operation(region: Region) -> str | None:
    """The name of a region's operation, if it is one real operation on its two arguments."""
    if len(region.operations) != 1 or len(region.arguments) != 2:
        return None
    (op,) = region.operations
    is_sole = op.results == region.results and {*op.operands} == {*region.arguments}
    return op.name if is_sole and not op.type.is_complex else None

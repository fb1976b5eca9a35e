"""`shard_map`, which `pmap` is made of, and the collectives inside one."""

from collections.abc import Callable, Sequence

import numpy as np

from halvik._compiler.hlo import arrays, sharding
from halvik._compiler.hlo.arrays import Array, shape_of
from halvik._compiler.hlo.interpreter import Held, Interpreter, rule
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import dims, scalar
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import I32, INDEX
from halvik._compiler.program.scalar import Scalar, known, select
from halvik._compiler.program.shaping import replaced
from halvik._compiler.program.tensor import Tensor, compute, constant, of_values

Read = Callable[[Scalar, Sequence[Scalar]], Scalar]
"""From a member of this device's group and some indices, to that member's element."""


@rule("sdy.manual_computation", takes_shards=True)
def shard_map(machine: Interpreter, op: Operation, *operands: Held) -> list[Held]:
    devices, axes = machine.devices, sharding.axis_names(op.attributes["manual_axes"])
    inputs, outputs = (devices.read(op.attributes[f"{it}_shardings"], axes) for it in ("in", "out"))
    results = machine.call(
        op.regions[0], [devices.part(*it) for it in zip(operands, inputs, strict=True)]
    )
    return [sharding.held(*it) for it in zip(results, outputs, strict=True)]


@rule("partition_id", "replica_id")
def own_id(machine: Interpreter, op: Operation) -> list[Array]:
    return [(of_values(machine.devices.rank if op.name == "partition_id" else 0, op.type.dtype),)]


class _Group:
    """The devices that this one takes part in a collective with."""

    def __init__(self, machine: Interpreter, op: Operation) -> None:
        self._devices = machine.devices
        groups = self._devices.groups(op.attributes["replica_groups"])
        rows, places = np.divmod(np.argsort(groups, None), groups.shape[1])
        self.size: int = groups.shape[1]
        self.place: Dim = self._devices.own(places.tolist())
        self._members = constant(groups[rows], I32)

    def exchange(self, x: Tensor) -> Read:
        parts, rank = self._devices.from_all(x), self._devices.rank
        return lambda member, at: parts.at([self._members.at([rank, member]).to(INDEX), *at])


@rule("all_reduce", "reduce_scatter")
def all_reduce(machine: Interpreter, op: Operation, *operands: Array) -> list[Array]:
    group, combine, axes = (
        _Group(machine, op),
        machine.formula(op.regions[0]),
        op.integers("scatter_dimension"),
    )

    def reduced(x: Array, shape: Sequence[int]) -> Array:
        reads = [group.exchange(it) for it in x]

        def element(*own: Scalar) -> Sequence[Scalar]:
            at = [it + group.place * shape[n] if n in axes else it for n, it in enumerate(own)]

            def step(member: Sequence[Scalar], *so_far: Scalar) -> list[Scalar]:
                return combine(*so_far, *(it(member[0] + 1, at) for it in reads))

            return scalar.fold([group.size - 1], [it(known(0), at) for it in reads], step, 8)

        return tuple(arrays.tensors(shape, (it.dtype for it in x), element))

    return [reduced(x, it.type.shape) for x, it in zip(operands, op.results, strict=True)]


@rule("all_gather", "all_to_all")
def all_gather(machine: Interpreter, op: Operation, *operands: Array) -> list[Array]:
    group, split = _Group(machine, op), op.integers("split_dimension")
    axis = op.integer("concat_dimension" if split else "all_gather_dim")

    def joined(x: Tensor, shape: Sequence[int]) -> Tensor:
        read, length = group.exchange(x), max(shape[axis] // group.size, 1)

        def element(*at: Scalar) -> Scalar:
            places = replaced(at, axis, at[axis] % length)
            for it in split:
                places[it] += group.place * (shape_of(x)[it] // group.size)
            return read(at[axis] / length, places)

        return compute(shape, element, x.dtype)

    pairs = zip(operands, op.results, strict=True)
    return [tuple(joined(part, it.type.shape) for part in x) for x, it in pairs]


@rule("collective_permute")
def permute(machine: Interpreter, op: Operation, x: Array) -> list[Array]:
    """A device that is no pair's target gets zeros."""
    devices, pairs = machine.devices, op.integers("source_target_pairs")
    sources = dict(zip(pairs[1::2], pairs[::2], strict=True))
    source = devices.own([sources.get(it, -1) for it in range(devices.count)])

    def moved(parts: Tensor) -> Tensor:
        def element(*at: Scalar) -> Scalar:
            return select(known(source) < 0, 0, parts.at([dims.maximum(source, 0), *at]))

        return compute(op.type.shape, element, parts.dtype)

    return [tuple(moved(devices.from_all(it)) for it in x)]

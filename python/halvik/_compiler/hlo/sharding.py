"""Which device has which part of an array, and how the devices exchange their parts.

Every device runs the same program. One collective serves for all: each device gets every other's
tensor, and a formula picks from those.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.hlo import syntax
from halvik._compiler.hlo.arrays import Array, shape_of
from halvik._compiler.hlo.syntax import Program, Type
from halvik._compiler.program import dims, kernel, scope, shaping
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import I32, INDEX
from halvik._compiler.program.scalar import Scalar
from halvik._compiler.program.tensor import Tensor, compute, constant

_NAME = r'"(?:[^"\\]|\\.)*"'
_AXES = rf"\{{(?:{_NAME}|[^}}\"])*\}}"
_SYMBOL = rf"{_NAME}|[\w$.-]+"
_SHARDING = rf"<(?:@({_SYMBOL})|mesh(<.*?>)), \[((?:{_AXES}|[^\]{{])*)\]([^>]*)>"


@dataclass(frozen=True)
class Sharding:
    counts: tuple[int, ...]
    """The number of parts along each axis."""
    places: tuple[tuple[int, ...], ...]
    """For each device, which of them it has."""

    @property
    def is_replicated(self) -> bool:
        return math.prod(self.counts) == 1

    def local(self, kind: Type) -> Type:
        if any(size % count for size, count in zip(kind.shape, self.counts, strict=True)):
            raise UnsupportedError(
                f"sharding {kind} into {list(self.counts)} uneven parts is not supported"
            )
        return replace(
            kind, shape=tuple(a // b for a, b in zip(kind.shape, self.counts, strict=True))
        )

    def __str__(self) -> str:
        """As XLA writes it."""
        if self.is_replicated:
            return "{replicated}"
        order = sorted(range(len(self.places)), key=self.places.__getitem__)
        copies = len(order) // math.prod(self.counts)
        counts = ",".join(map(str, [*self.counts, *[copies] * (copies > 1)]))
        tiles = f"devices=[{counts}]{','.join(map(str, order))}"
        return f"{{{tiles}{' last_tile_dim_replicate' * (copies > 1)}}}"


@dataclass(frozen=True)
class Shard:
    """An array of which this device has only its own part."""

    part: Array
    sharding: Sharding


class Devices:
    """Those that a program runs on. It must be made before anything else of the function."""

    def __init__(self, program: Program) -> None:
        self.count, self._meshes = program.partitions, program.meshes
        self.rank: Dim = 0
        if self.count > 1:
            lines, self.rank = (
                scope.program().constants,
                dims.symbol("the device", (0, self.count - 1)),
            )
            self._channel = scope.define(lines, "flow.channel.default : !flow.channel")
            rank = scope.define(lines, f"flow.channel.rank {self._channel} : index")
            scope.bind(self.rank, scope.define(lines, f"arith.index_cast {rank} : index to i64"))

    def replicated(self, rank: int) -> Sharding:
        return Sharding((1,) * rank, ((0,) * rank,) * self.count)

    def read(self, text: str, only: Collection[str] | None = None) -> list[Sharding]:
        """The shardings in one of Shardy's attributes, along all its mesh's axes or `only` some."""
        return [
            self._sharding(a or b, *rest, only=only) for a, b, *rest in re.findall(_SHARDING, text)
        ]

    def _coordinates(self, mesh: str) -> dict[str, tuple[int, np.ndarray]]:
        """The size of each axis of a mesh, and each device's place along it."""
        mesh = self._meshes.get(mesh.strip('"'), mesh)
        sizes = {name: int(size) for name, size in re.findall(rf"({_NAME})=(\d+)", mesh)}
        order = [int(it) for it in re.findall(r"\d+", mesh.partition("device_ids=")[2])]
        if (sizes or order) and math.prod(sizes.values()) != self.count:
            raise UnsupportedError(
                f"a sharding over only some of the devices is not supported: {mesh}"
            )
        places = (
            np.unravel_index(np.argsort(order or range(self.count)), [*sizes.values()])
            if sizes
            else ()
        )
        return {name: (size, it) for (name, size), it in zip(sizes.items(), places, strict=True)}

    def _sharding(
        self, mesh: str, axes: str, rest: str, *, only: Collection[str] | None
    ) -> Sharding:
        if "unreduced" in rest:
            raise UnsupportedError(f"a sharding that is {rest.strip(', ')} is not supported")
        coordinates, counts, places = self._coordinates(mesh), [], []
        for names in re.findall(_AXES, axes):
            count, place = 1, np.zeros(self.count, int)
            for axis, before, own in re.findall(rf"({_NAME})(?::\((\d+)\)(\d+))?", names):
                if only is None or axis in only:
                    whole, position = coordinates[axis]
                    size = int(own or whole)
                    count, place = (
                        count * size,
                        place * size + position // (whole // int(before or 1) // size) % size,
                    )
            counts.append(count)
            places.append(place)
        return Sharding(
            tuple(counts), tuple(tuple(int(it[at]) for it in places) for at in range(self.count))
        )

    def groups(self, text: str) -> np.ndarray:
        """The devices of a collective's `replica_groups`, in a row for each group."""
        if text.startswith("dense<"):
            listed = syntax.elements(text)
            return listed if listed.size else np.arange(self.count)[None]
        if not (mesh := re.search(rf"mesh = @({_SYMBOL})", text)) or "sub_axis" in text:
            raise UnsupportedError(f"groups of the form {text} are not supported")
        coordinates, axes = self._coordinates(mesh[1]), re.findall(rf"name = ({_NAME})", text)
        order = [*(it for it in coordinates if it not in axes), *axes]
        devices = np.lexsort([coordinates[it][1] for it in reversed(order)])
        return devices.reshape(-1, math.prod(coordinates[it][0] for it in axes))

    def own(self, values: Sequence[int]) -> Dim:
        """This device's, of a value for each."""
        steps = (dims.equal(self.rank, at) * (it - values[0]) for at, it in enumerate(values))
        return sum(steps, values[0])

    def from_all(self, x: Tensor) -> Tensor:
        """Each device's, along a new first axis."""
        shape = (self.count, *x.shape)
        if self.count == 1 or 0 in shape:
            return compute(shape, lambda _, *at: x.at(at), x.dtype)
        flat, whole = [x.count], [x.count * self.count]
        own = kernel.store(shaping.reshape(x, flat))
        kinds = [scope.tensor_type(it, x.dtype) for it in (whole, flat)]
        target = kernel.store(shaping.uninitialised(whole, x.dtype))
        element = x.dtype.stored.abi if x.dtype.stored.is_float else f"ui{x.dtype.stored.bits}"
        name = scope.define(
            scope.block().body,
            f"flow.collective.all_gather {element}, {target}, {own}, {self._channel} "
            f": ({', '.join(kinds)}, !flow.channel) -> {target} as {kinds[0]}",
        )
        return shaping.reshape(Tensor(tuple(whole), x.dtype, name=name), shape)

    def whole(self, x: Array | Shard) -> Array:
        if not isinstance(x, Shard):
            return x
        owners = np.zeros(x.sharding.counts, np.int32)
        for device, place in enumerate(x.sharding.places):
            owners[place] = device
        table, sizes = constant(owners, I32), [max(it, 1) for it in shape_of(x.part[0])]
        shape = [a * b for a, b in zip(shape_of(x.part[0]), x.sharding.counts, strict=True)]

        def joined(parts: Tensor) -> Tensor:
            def element(*at: Scalar) -> Scalar:
                pairs = list(zip(at, sizes, strict=True))
                owner = table.at([a / b for a, b in pairs]).to(INDEX)
                return parts.at([owner, *(a % b for a, b in pairs)])

            return compute(shape, element, parts.dtype)

        return tuple(joined(self.from_all(it)) for it in x.part)

    def part(self, x: Array | Shard, sharding: Sharding) -> Array:
        """This device's."""
        if isinstance(x, Shard) and x.sharding == sharding:
            return x.part
        x = self.whole(x)
        if sharding.is_replicated:
            return x
        sizes = sharding.local(Type(tuple(shape_of(x[0])), x[0].dtype)).shape
        starts = [
            self.own([it[at] * size for it in sharding.places]) for at, size in enumerate(sizes)
        ]
        return tuple(shaping.strided(it, starts, sizes, [1] * len(sizes)) for it in x)


def held(part: Array, sharding: Sharding) -> Array | Shard:
    return part if sharding.is_replicated else Shard(part, sharding)


def axis_names(text: str) -> list[str]:
    return re.findall(_NAME, text)

"""Prepares a program of JAX's for the compiler, and describes it to the PJRT plugin.

`pjrt/src/executable.rs` reads that description, which is an attribute of the module's function.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.hlo import arrays, operations, syntax  # noqa: F401 (it has the rules)
from halvik._compiler.hlo.arrays import Array
from halvik._compiler.hlo.interpreter import Held, Interpreter
from halvik._compiler.hlo.sharding import Devices, Shard, Sharding, held
from halvik._compiler.hlo.syntax import Attributes, Program, Type, Value
from halvik._compiler.program import scope
from halvik._compiler.program.module import Function, in_storage
from halvik._compiler.program.tensor import Tensor
from halvik._compiler.sources import Job, write_weights
from halvik.system_api import BoundModule


@dataclass(frozen=True)
class _Operand:
    """An argument or a result, as one device has it."""

    type: Type
    sharding: Sharding
    attributes: Attributes

    def describe(self) -> dict[str, Any]:
        donations = {"tf.aliasing_output", "jax.buffer_donor"}
        return {
            "type": self.type.name,
            "dims": self.type.shape,
            "memory": self.attributes.get("mhlo.memory_kind", "device").strip('"'),
            "is_donated": not donations.isdisjoint(self.attributes),
        }


def _operand(devices: Devices, kind: Type, attributes: Attributes, x: Held = ()) -> _Operand:
    """A result that may have any sharding keeps the one that it has."""
    if devices.count > 1 and attributes.get("mhlo.sharding", '"{replicated}"') != '"{replicated}"':
        raise UnsupportedError("GSPMD's shardings are not supported; leave JAX's Shardy turned on")
    sharding = x.sharding if isinstance(x, Shard) else devices.replicated(len(kind.shape))
    if devices.count > 1 and "sdy.sharding" in attributes:
        (sharding,) = devices.read(attributes["sdy.sharding"])
    return _Operand(sharding.local(kind), sharding, attributes)


def _outline(program: Program, arguments: Sequence[_Operand], results: Sequence[_Operand]) -> str:
    """StableHLO with the signature that XLA would have left a partitioned program with."""
    names = [f"%argument{it}" for it in range(len(arguments))]
    given, made = (", ".join(str(it.type) for it in side) for side in (arguments, results))
    parameters = ", ".join(f"{name}: {it.type}" for name, it in zip(names, arguments, strict=True))
    values = ", ".join(f"%result{it}" for it in range(len(results)))
    call = f"{values} = stablehlo.custom_call @halvik({', '.join(names)}) : ({given}) -> ({made})"
    attributes = f"mhlo.num_partitions = {program.partitions} : i32"
    if program.partitions > 1:
        inputs = ", ".join(f'"{it.sharding}"' for it in arguments)
        outputs = ", ".join(str(it.sharding) for it in results)
        outputs = outputs if len(results) == 1 else f"{{{outputs}}}"
        attributes += f", mhlo.spmd_parameters_shardings = [{inputs}]"
        attributes += f', mhlo.spmd_output_sharding = "{outputs}"'
    body = f"{call}\nreturn {values} : {made}" if results else "return"
    return (
        f"module @{scope.quote(program.name)} attributes {{{attributes}}} {{\n"
        f"func.func @main({parameters}) -> ({made}) {{\n{body}\n}}\n}}"
    )


class _Storage:
    """The compiler would make one allocation for all results, so that a loss which is kept would
    keep a step's weights. So the plugin gives each result a buffer of its own."""

    def __init__(self, function: Function, results: Sequence[Value]) -> None:
        made = {it: at for at, it in enumerate(results) if it.source and 0 not in it.type.shape}
        own = [at for at, it in enumerate(results) if it in made and len(results) > 1]
        self.buffers = {at: function.add_storage() for at in own}
        self._numbers, self._placed = made, dict[int, Tensor]()

    def early(self, value: Value, x: Held) -> Held:
        """Where it can, it puts a result there before other kernels read it, to save a copy."""
        if (at := self._numbers.get(value, -1)) not in self.buffers or isinstance(x, Shard):
            return x
        if len(x) > 1 or x[0].dtype.bits < 32 or x[0].is_known:
            return x
        self._placed[at] = in_storage(x[0], self.buffers[at])
        return (self._placed[at],)

    def last(self, at: int, part: Array) -> Tensor:
        if at in self._placed:
            return self._placed[at]
        x = arrays.to_stored(part)
        return in_storage(x, self.buffers[at]) if at in self.buffers else x


def _write(program: Program) -> str:
    devices, function, main = Devices(program), Function(checks_ranks=False), program.main
    pairs = zip(main.arguments, program.arguments, strict=True)
    arguments, given = [_operand(devices, value.type, it) for value, it in pairs], []
    for at, it in enumerate(arguments):
        x = function.add_input(f"argument {at}", *arrays.stored_type(it.type))
        given.append(held(arrays.from_stored(x, it.type), it.sharding))
    storage = _Storage(function, main.results)
    # Among several devices, a result may yet have to be cut to this one's part.
    made = Interpreter(devices).run(main, given, *[storage.early] * (devices.count == 1))
    triples = zip(main.results, program.results, made, strict=True)
    results = [_operand(devices, value.type, it, x) for value, it, x in triples]
    description = {
        "name": program.name,
        "partitions": program.partitions,
        "arguments": [it.describe() for it in arguments],
        "results": [
            it.describe() | {"takes_storage": at in storage.buffers}
            for at, it in enumerate(results)
        ],
        "is_predictable": not any(it.name in ("while", "case", "if") for it in main.walk()),
        "outline": _outline(program, arguments, results),
    }
    function.records["halvik.pjrt"] = json.dumps(description)
    parts = (devices.part(x, it.sharding) for x, it in zip(made, results, strict=True))
    outputs = [(f"result {at}", storage.last(at, it)) for at, it in enumerate(parts)]
    return function.finish("main", outputs)


class FromPjrt:
    is_static, is_runnable = True, False

    def __init__(self, job: Job) -> None:
        self.program = job.folder / "model.mlir"
        with scope.writing(job.style, job.library) as written:
            self.program.write_text(_write(syntax.read(job.source.read_bytes())), "ascii")
        self.subjects: Sequence[str] = written.subjects
        self.weights: Mapping[str, Path] = write_weights(written, job.folder)

    def check(self, modules: Mapping[str, BoundModule], plain: Path | None) -> list[str]:
        """JAX gives no inputs, and no reference."""
        return []

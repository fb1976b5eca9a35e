"""The function's two ends, and the module around it.

The attributes that it records are read by `runtime/src/names.rs` and `parameters/fit.rs`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.program import dims, host, kernel, scope
from halvik._compiler.program.cache import CACHED, Cache
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import BOOL, DType
from halvik._compiler.program.scope import define, quote
from halvik._compiler.program.tensor import Tensor

PARAMETERS = "model"
"""The scope of the weights that are kept out of a module."""


@dataclass
class Function:
    inputs: dict[str, Tensor] = field(default_factory=dict)
    cache: Cache | None = None
    """What it keeps between calls, in which case it has an integer after its inputs."""
    checks_ranks: bool = True
    """Whether it checks an argument's rank before it reads its dimensions."""
    storage: list[str] = field(default_factory=list)
    """The buffers that it takes after its inputs, to put results in."""
    records: dict[str, str] = field(default_factory=dict)
    """Its attributes, besides the names and types of its inputs and outputs."""
    _symbols: dict[str, tuple[Dim, str]] = field(default_factory=dict)
    """Each named dimension, and where it was first seen."""

    def add_cache(self, lengths: Iterable[str]) -> Cache:
        """`lengths` are the names that the model has for the number of positions that are kept."""
        self.cache = Cache(dims.symbol(CACHED))
        scope.bind(self.cache.cached, f"%{CACHED}")
        self._symbols |= dict.fromkeys(lengths, (self.cache.cached, f"input `{CACHED}`"))
        return self.cache

    def dimension(self, name: str) -> Dim | None:
        """The one of this name, if an input has it."""
        return self._symbols[name][0] if name in self._symbols else None

    def add_input(self, name: str, shape: Sequence[int | str | None], dtype: DType) -> Tensor:
        """An argument. Each of its dimensions is fixed, named or free."""
        view, head = f"%input{len(self.inputs)}", scope.block().head
        if self.checks_ranks:
            rank = define(head, f"hal.buffer_view.rank<{view} : !hal.buffer_view> : index")
            wanted = scope.integer(len(shape), "index")
            holds = define(head, f"arith.cmpi eq, {rank}, {wanted} : index")
            scope.fail_unless(holds, f"input `{name}` must have {len(shape)} dimensions")
        sizes = [self._dim(view, name, *it) for it in enumerate(shape)]
        types = f"{_abi_type(sizes, dtype)} as {scope.sized_type(sizes, dtype)}"
        text = f"hal.tensor.import {view} {quote(name)} : !hal.buffer_view -> {types}"
        value = define(head, text)
        self.inputs[name] = Tensor(tuple(sizes), dtype, name=value, sources=frozenset([name]))
        return self.inputs[name]

    def _dim(self, view: str, name: str, axis: int, declared: int | str | None) -> Dim:
        if isinstance(declared, int):
            return declared
        head, place = scope.block().head, f"dimension {axis} of input `{name}`"
        size = define(head, f"hal.buffer_view.dim<{view} : !hal.buffer_view>[{axis}] : index")
        size = define(head, f"arith.index_cast {size} : index to i64")
        if declared is not None and declared in self._symbols:
            symbol, first = self._symbols[declared]
            holds = define(head, f"arith.cmpi eq, {size}, {scope.integer(symbol)} : i64")
            scope.fail_unless(holds, f"{place} must equal {first}, since both are `{declared}`")
            return symbol
        symbol = dims.symbol(declared or f"{name}.shape[{axis}]")
        scope.bind(symbol, size)
        holds = define(head, f"arith.cmpi ule, {size}, {scope.integer(dims.LARGEST)} : i64")
        scope.fail_unless(holds, f"{place} is over {dims.LARGEST}", scope.OUT_OF_RANGE)
        if declared is not None:
            self._symbols[declared] = (symbol, place)
        return symbol

    def add_storage(self) -> str:
        self.storage.append(f"%storage{len(self.storage)}")
        return self.storage[-1]

    def finish(self, name: str, outputs: Sequence[tuple[str, Tensor]]) -> str:
        """The module, whose one function has this name and these results."""
        program, views = scope.program(), []
        values = [kernel.store(tensor) for _, tensor in outputs]
        host.settle()
        for (label, x), value in zip(outputs, values, strict=True):
            with scope.about(f"output `{label}`"):
                types = f"{_abi_type(x.shape, x.dtype)} as {scope.sized_type(x.shape, x.dtype)}"
            text = f"hal.tensor.export {value} {quote(label)} : {types} -> !hal.buffer_view"
            views.append(define(scope.block().body, text))
        records = dict(self.records)
        for side, pairs in (("input", self.inputs.items()), ("output", outputs)):
            for number, (label, x) in enumerate(pairs):
                records[f"halvik.{side}.{number}"] = label
                records[f"halvik.{side}_type.{number}"] = _shown_type(x)
        weights = {key: it for key, it in program.weights.items() if key[0] != kernel.CONSTANTS}
        arguments = [f"%input{it}: !hal.buffer_view" for it in range(len(self.inputs))]
        if self.cache:
            self.cache.close()
            records[f"halvik.input.{len(arguments)}"] = CACHED
            records[f"halvik.input_type.{len(arguments)}"] = "int64"
            arguments.append(f"%{CACHED}: i64")
        arguments += [f"{it}: !hal.buffer" for it in self.storage]
        results = ", ".join(["!hal.buffer_view"] * len(views))
        lines = [
            f"module @module attributes {{{reflection(parameter_records(weights))}}} {{",
            *program.declarations,
            f"util.func public @{quote(name)}({', '.join(arguments)}) -> ({results}) "
            f"attributes {{iree.abi.stub, {reflection(records)}}} {{",
            *program.constants,
            *scope.block().cut(),
            "util.return" + f" {', '.join(views)} : {results}" * bool(views),
            "}",
            "}",
        ]
        return "\n".join(lines) + "\n"


def in_storage(x: Tensor, storage: str) -> Tensor:
    """It, in one of the function's buffers. Its kernel writes there if nothing else reads it."""
    alias = f"hal.tensor.alias {kernel.store(x)} : {scope.sized_type(x.shape, x.dtype)}"
    name = define(scope.block().body, f"{alias} to {storage} : !hal.buffer")
    return Tensor(x.shape, x.dtype, name=name, sources=x.sources)


def parameter(key: str, tensor: Tensor) -> Tensor:
    """A constant, as a weight that the module loads by name."""
    if tensor.array is None or tensor.array.size == 0:
        return tensor
    whole = tensor.dtype.bits >= 8
    array = tensor.array if whole else tensor.array.astype(tensor.dtype.computed.numpy)
    if not whole and tensor.dtype.is_float:
        array = tensor.array.view(np.uint8)
    name = kernel.parameter(PARAMETERS, key, array, scope.tensor_type(tensor.shape, tensor.dtype))
    return Tensor(tensor.shape, tensor.dtype, name=name)


def parameter_records(weights: Mapping[tuple[str, str], np.ndarray]) -> dict[str, str]:
    return {
        f"halvik.parameter.{group}::{key}": f"{it.dtype.name}[{','.join(map(str, it.shape))}]"
        for (group, key), it in weights.items()
    }


def reflection(records: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{quote(key)} = {quote(text)}" for key, text in records.items())
    return f"iree.reflection = {{{pairs}}}"


def _abi_type(shape: Sequence[Dim], dtype: DType) -> str:
    if dtype.bits < 8 and dtype is not BOOL:
        raise UnsupportedError(f"an input or an output of {dtype} is not supported")
    return (
        f"tensor<{''.join(f'{it}x' if isinstance(it, int) else '?x' for it in shape)}{dtype.abi}>"
    )


def _shown_type(x: Tensor) -> str:
    def shown(dim: Dim) -> str:
        is_computed = any(
            it.op != "symbol" or " " in it.name or "[" in it.name for it in dims.atoms_in(dim)
        )
        return "?" if is_computed else str(dim)

    return f"{x.dtype}[{', '.join(map(shown, x.shape))}]"

"""Reads a program into plain objects, with its calls inlined.

It is parsed by jaxlib, which wrote it. IREE's parser lacks Shardy, and may have an older StableHLO.
"""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import sdy, stablehlo
from numpy.typing import NDArray

from halvik._compiler.errors import InvalidError, UnsupportedError, brief
from halvik._compiler.program import dims
from halvik._compiler.program.dtypes import BOOL, BY_ABI, DType

Attributes = Mapping[str, str]
"""Each as MLIR prints it."""


@dataclass(frozen=True)
class Type:
    shape: tuple[int, ...]
    dtype: DType
    """That of an element, or of each part of a complex one."""
    is_complex: bool = False

    @property
    def name(self) -> str:
        """NumPy's name for its elements."""
        return f"complex{2 * self.dtype.bits}" if self.is_complex else self.dtype.name

    def __str__(self) -> str:
        element = f"complex<{self.dtype.abi}>" if self.is_complex else self.dtype.abi
        return f"tensor<{''.join(f'{it}x' for it in self.shape)}{element}>"


@dataclass(eq=False)
class Value:
    type: Type
    source: Operation | None = None
    readers: list[Operation] = field(default_factory=list)
    result_count: int = 0
    """How many results of regions it is."""


@dataclass(eq=False)
class Region:
    arguments: list[Value]
    operations: list[Operation] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield operation
            for region in operation.regions:
                yield from region.walk()


@dataclass(eq=False)
class Operation:
    name: str
    """Without its dialect, if that is StableHLO."""
    operands: list[Value]
    attributes: Attributes
    regions: list[Region]
    results: list[Value] = field(default_factory=list)

    @property
    def type(self) -> Type:
        return self.results[0].type

    def reads(self) -> list[Value]:
        """Its operands, and all that its regions read."""
        inner = (value for it in self.regions for op in it.operations for value in op.reads())
        return [*self.operands, *inner, *(value for it in self.regions for value in it.results)]

    def integers(self, name: str, default: Sequence[int] = ()) -> list[int]:
        """Those of an attribute that is a number, an array or a tensor, in a flat list."""
        if (text := self.attributes.get(name)) is None:
            return list(default)
        if text.startswith("dense<"):
            return [int(it) for it in elements(text).flat]
        text = text.partition(":")[2 if text.startswith("array<") else 0]
        return [int(it) for it in re.findall(r"-?\d+", _as_numbers(text))]

    def integer(self, name: str) -> int:
        return self.integers(name)[0]

    def field(self, name: str, part: str) -> list[int]:
        """The integers of one part of an attribute. MLIR leaves out a part that is empty."""
        found = re.search(rf"\b{part} = (\[.*?\]|\d+)", self.attributes[name])
        return [int(it) for it in re.findall(r"\d+", found[1])] if found else []

    def word(self, name: str) -> str:
        """The value of an enumeration or of a string, or nothing."""
        text = self.attributes.get(name, "")
        return (
            text.strip('"')
            if text.startswith('"')
            else text.rstrip(">").split(" ")[-1].split("<")[-1]
        )


@dataclass(frozen=True)
class Program:
    name: str
    main: Region
    arguments: Sequence[Attributes]
    results: Sequence[Attributes]
    partitions: int
    meshes: Attributes


def _as_numbers(text: str) -> str:
    return text.replace("true", "1").replace("false", "0")


def _type(text: str) -> Type:
    if text == "!stablehlo.token":
        return Type((0,), BOOL)
    found = re.fullmatch(r"tensor<((?:\d+x)*)(?:complex<(\w+)>|(\w+))>", text)
    if not found or (found[2] or found[3]) not in BY_ABI:
        raise UnsupportedError(f"the type {text} is not supported")
    shape = tuple(int(it) for it in found[1].split("x")[:-1])
    if math.prod(shape) > dims.LARGEST:
        raise UnsupportedError(f"{text} has over {dims.LARGEST} elements")
    return Type(shape, BY_ABI[found[2] or found[3]], bool(found[2]))


def elements(text: str) -> NDArray[Any]:
    """A constant's, with a last axis for the parts of a complex number."""
    body, _, name = text.rpartition(" : ")
    if not body.startswith("dense<"):
        raise UnsupportedError(f"a constant of the form {body.partition('<')[0]} is not supported")
    body, kind = body[len("dense<") : -1], _type(name)
    shape, dtype = kind.shape + (2,) * kind.is_complex, kind.dtype.numpy
    if body.startswith('"0x'):
        flat = np.frombuffer(bytes.fromhex(body[3:-1]), np.uint8)
        if kind.dtype is BOOL and 1 < flat.size < math.prod(shape):
            flat = np.unpackbits(flat, count=math.prod(shape), bitorder="little")
        flat = flat.astype(bool) if kind.dtype is BOOL else flat.view(dtype)
    else:

        def number(word: str) -> Any:
            if word.startswith("0x"):
                return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)[()]
            return float(word) if kind.dtype.is_float else int(word)

        flat = np.array([number(it) for it in re.findall(r"[-+.\w]+", _as_numbers(body))], dtype)
    is_uniform = flat.size == 1 + kind.is_complex and shape
    return np.broadcast_to(flat, shape) if is_uniform else flat.reshape(shape)


def _context() -> Any:
    context, registry = ir.Context(), ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.enable_multithreading(False)
    stablehlo.register_dialect(context)
    sdy.register_dialect(context)
    return context


def stripped(artifact: bytes) -> bytes:
    """A versioned program as plain bytecode, with no locations."""
    with _context() as context:
        try:
            module = stablehlo.deserialize_portable_artifact(context, artifact)
        except (ValueError, ir.MLIRError) as error:
            raise InvalidError(f"the program can't be read: {brief(error)}") from None
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        module.operation.write_bytecode(file := io.BytesIO())
        return file.getvalue()


def _attributes(attributes: Any) -> Attributes:
    named = (attributes[at] for at in range(len(attributes)))
    # Asking for the attribute itself fails for a complex constant, which the bindings don't know.
    return {it.name: repr(it).partition("=")[2][:-1] for it in named}


class _Reader:
    def __init__(self, functions: Mapping[str, Any]) -> None:
        self.functions = functions

    def region(self, region: Any, outer: dict[Any, Value]) -> Region:
        (block,) = region.blocks
        result = Region([Value(_type(str(it.type))) for it in block.arguments])
        outer.update(zip(block.arguments, result.arguments, strict=True))
        result.results = self._inline(block, outer, result.operations)
        for it in result.results:
            it.result_count += 1
        return result

    def _inline(self, block: Any, values: dict[Any, Value], into: list[Operation]) -> list[Value]:
        *body, last = (it.operation for it in block.operations)
        for it in body:
            operands = [values[operand] for operand in it.operands]
            if it.name in ("func.call", "stablehlo.composite"):
                callee = it.attributes["callee" if it.name == "func.call" else "decomposition"]
                (inner,) = self.functions[callee.value].regions[0].blocks
                results = self._inline(
                    inner, dict(zip(inner.arguments, operands, strict=True)), into
                )
            else:
                regions = [self.region(region, values) for region in it.regions]
                name = it.name.removeprefix("stablehlo.")
                into.append(new := Operation(name, operands, _attributes(it.attributes), regions))
                for operand in operands:
                    operand.readers.append(new)
                results = new.results = [
                    Value(_type(str(result.type)), new) for result in it.results
                ]
            values.update(zip(it.results, results, strict=True))
        return [values[it] for it in last.operands]


def read(bytecode: bytes) -> Program:
    with _context():
        module = ir.Module.parse(bytecode)
        symbols = {it.attributes["sym_name"].value: it.operation for it in module.body.operations}
        about, main = (
            _attributes(module.operation.attributes),
            _Reader(symbols).region(symbols["main"].regions[0], {}),
        )

        def each(name: str, count: int) -> list[Attributes]:
            attributes = symbols["main"].attributes
            return (
                [_attributes(it) for it in attributes[name]] if name in attributes else [{}] * count
            )

        return Program(
            about.get("sym_name", "main").strip('"'),
            main,
            each("arg_attrs", len(main.arguments)),
            each("res_attrs", len(main.results)),
            int(about.get("mhlo.num_partitions", "1").split()[0]),
            {k: str(it.attributes["mesh"]) for k, it in symbols.items() if it.name == "sdy.mesh"},
        )

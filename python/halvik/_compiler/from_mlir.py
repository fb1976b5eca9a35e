"""Prepares MLIR for the compiler, and checks what comes of it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree.compiler import ir

import halvik
from halvik._compiler import stablehlo
from halvik._compiler.check import samples
from halvik._compiler.check.samples import Sample
from halvik._compiler.check.trial import Trial, UnsuitableError, run
from halvik._compiler.errors import InvalidError, UnsupportedError, brief
from halvik._compiler.program.dtypes import BY_ABI, DType
from halvik._compiler.sources import Job
from halvik.system_api import BoundModule

TensorType = tuple[list[int | None], DType]
_PARAMETER = re.compile(r'#\w+\.parameter\.named<(?:("(?:[^"\\]|\\.)*")::)?("(?:[^"\\]|\\.)*")>')


def _tensor_type(kind: object) -> TensorType | None:
    """Of `tensor<?x4xf32>`, or of PyTorch's `!torch.vtensor<[?,4],f32>`."""
    found = re.fullmatch(r"tensor<((?:[\d?]+x)*)(\w+)>|!torch.vtensor<\[(.*)\],(\w+)>", str(kind))
    dtype = found and BY_ABI.get((found[2] or found[4]).removeprefix("s"))
    if not found or not dtype:
        return None
    sizes = re.findall(r"[\d?]+", found[1] or found[3] or "")
    return [None if it == "?" else int(it) for it in sizes], dtype


def _add_records(operation: Any, records: Mapping[str, str]) -> None:
    attributes = operation.attributes
    old = attributes.get("iree.reflection", [])
    new = {key: ir.StringAttr.get(it) for key, it in records.items()}
    attributes["iree.reflection"] = ir.DictAttr.get(new | {it.name: it.attr for it in old})


class FromMlir:
    def __init__(self, job: Job) -> None:
        if job.shapes:
            raise InvalidError("only an ONNX model's shapes can be pinned")
        self._job, self.program = job, job.folder / "model.mlirbc"
        self.weights: Mapping[str, Path] = {}
        self.subjects: Sequence[str] = []
        self._functions: dict[str, list[TensorType | None]] = {}
        with ir.Context():
            try:
                module = ir.Module.parseFile(str(job.source))
            except ir.MLIRError as error:
                first = error.error_diagnostics[0]
                place = re.search(r":(\d+):(\d+)\)$", str(first.location))
                where = f"line {place[1]}, column {place[2]}: " if place else ""
                raise InvalidError(f"{where}{brief(Exception(first.message))}") from None
            text = module.operation.get_asm(large_elements_limit=0, large_resource_limit=0)
            self._read(module, text)
            stablehlo.keep_indices_in_range(module)
            with self.program.open("wb") as file:
                module.operation.write_bytecode(file)

    def _read(self, module: Any, text: str) -> None:
        if not self._job.style.float64 and re.search(r"[<x,]f64>", text):
            raise UnsupportedError("it computes in float64, which the device lacks")
        self._is_coarse = bool(re.search(r"[<x,](b?f16|f8\w+)>", text))
        self._has_loops = "while" in text or "cf.cond_br" in text
        records: dict[str, str] = {}
        is_whole = True
        for operation in (it.operation for it in module.body.operations):
            attributes = operation.attributes
            if "function_type" in attributes:
                is_whole &= len(operation.regions[0].blocks) > 0
                if (
                    "sym_visibility" not in attributes
                    or attributes["sym_visibility"].value == "public"
                ):
                    self._read_function(operation)
            elif "initial_value" in attributes and "type" in attributes:
                found = _PARAMETER.match(str(attributes["initial_value"]))
                if found and (kind := _tensor_type(attributes["type"].value)):
                    group, key = (ir.Attribute.parse(it or '""').value for it in found.groups())
                    shape = ",".join(map(str, kind[0]))
                    # MLIR's integers have no sign, so a file's may have either.
                    if kind[1].is_float:
                        records[f"halvik.parameter.{group}::{key}"] = f"{kind[1]}[{shape}]"
        _add_records(module.operation, records)
        self.is_static = "?" not in text and all(all(it) for it in self._functions.values())
        self.is_runnable = is_whole and not re.search(r"\.parameter\.|\bcheck\.", text)

    def _read_function(self, operation: Any) -> None:
        if len(blocks := operation.regions[0].blocks):
            name = operation.attributes["sym_name"].value
            self._functions[name] = [_tensor_type(it.type) for it in blocks[0].arguments]
        if self._job.expected:
            for side, examples in (("input", self._job.inputs), ("output", self._job.expected)):
                names = {f"halvik.{side}.{at}": str(it[0]) for at, it in enumerate(examples)}
                _add_records(operation, names)

    def check(self, modules: Mapping[str, BoundModule], plain: Path | None) -> list[str]:
        given = {f"input {at}": array for at, (_, array) in enumerate(self._job.inputs)}
        if given and len(self._functions) != 1:
            raise InvalidError("inputs can be given only to a module with one function")
        reference, done = plain and halvik.load(plain, "local-task"), []
        for name, kinds in self._functions.items():
            functions = {uri: it[name] for uri, it in modules.items()}

            def opinions(sample: Sample, name: str = name) -> Iterator[tuple[str, list[Any]]]:
                if reference:
                    yield "a plain build for the CPU", run(reference[name], sample)
                else:
                    yield "its source", [it for _, it in self._job.expected]

            trial = Trial(functions, [], opinions, self._is_coarse, self._has_loops)
            if given or self._job.expected:
                done.append(trial.on_given(given))
            elif len(tensors := [it for it in kinds if it]) == len(kinds):
                for size in (4, 12) if any(None in it[0] for it in tensors) else (4,):
                    try:
                        done.append(trial.on_generated(_candidates(tensors, size)))
                    except UnsuitableError:
                        continue
        return done


def _candidates(kinds: Sequence[TensorType], size: int) -> Iterator[Iterator[Sample]]:
    """Nothing checks the program's indices or dimensions, so those are 0, and these all equal."""
    chance = np.random.default_rng(size)

    def draws(recipe: str) -> Iterator[Sample]:
        while True:
            yield {
                f"input {at}": samples.elements(
                    [size if it is None else it for it in shape],
                    dtype,
                    recipe if dtype.is_float or dtype.bits == 1 else "zeros",
                    chance,
                )
                for at, (shape, dtype) in enumerate(kinds)
            }

    return map(draws, samples.RECIPES[:2])

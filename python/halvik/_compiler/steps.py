"""The requests that `crates/compile` makes. Each takes and gives what JSON can hold."""

import importlib
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import halvik
from halvik._compiler.errors import MismatchError, UnsupportedError, brief
from halvik._compiler.program.dtypes import BY_ABI
from halvik._compiler.program.module import PARAMETERS
from halvik._compiler.program.scope import Library, Style
from halvik._compiler.sources import Examples, Job, Prepared


def _examples(given: Sequence[Mapping[str, Any]]) -> Examples:
    def array(it: Mapping[str, Any]) -> Any:
        dtype = BY_ABI.get(name := it["type"].removeprefix("s"))
        numpy = dtype.numpy if dtype else {"complex64": "c8", "complex128": "c16"}.get(name)
        if numpy is None:
            raise UnsupportedError(f"an example of {name} is not supported")
        return np.fromfile(it["file"], numpy).reshape(it["shape"])

    return [(it["name"], array(it)) for it in given]


class Steps:
    compiler: subprocess.Popen[bytes] | None = None
    _prepared: Prepared
    _resident: Callable[[Path, Sequence[str]], bool] | None = None

    def files(self, source: Path) -> list[str]:
        """The other files that an ONNX model is made of."""
        from halvik._compiler.importer.model import Model

        return Model(source).external_files()

    def load(self) -> None:
        """Imports what JAX's first program would have to wait for."""
        for name in ("from_pjrt", "resident", "cpu.library", "gpu.library"):
            importlib.import_module(f"halvik._compiler.{name}")

    def strip(self, folder: Path, source: Path) -> None:
        """Rewrites a program of JAX's without its locations."""
        from halvik._compiler.hlo import syntax

        source.write_bytes(syntax.stripped(source.read_bytes()))

    def prepare(
        self,
        source: Path,
        folder: Path,
        kind: str,
        is_cpu: bool,
        style: Mapping[str, bool],
        flags: Sequence[str],
        tuning: Mapping[str, Any] | None,
        shapes: Mapping[str, str],
        separate_weights: bool,
        inputs: Sequence[Mapping[str, Any]],
        expected: Sequence[Mapping[str, Any]],
        keep_cache: bool = False,
    ) -> dict[str, Any]:
        examples = _examples(inputs), _examples(expected)
        library = self._library(is_cpu, folder, flags, tuning) if style.get("own_kernels") else None
        job = Job(
            source, folder, Style(**style), shapes, separate_weights, *examples, library, keep_cache
        )
        # Each takes a while to import.
        if kind == "pjrt":
            from halvik._compiler.from_pjrt import FromPjrt
            from halvik._compiler.resident import Resident

            if self._resident is None and job.style.own_kernels:
                self._resident = Resident(flags).compile
            self._prepared = FromPjrt(job)
        elif kind == "onnx":
            from halvik._compiler.from_onnx import FromOnnx

            self._prepared = FromOnnx(job)
        else:
            from halvik._compiler.from_mlir import FromMlir

            self._prepared = FromMlir(job)
        return {
            "program": self._prepared.program.name,
            "weights": {group: it.name for group, it in self._prepared.weights.items()},
            "subjects": self._prepared.subjects,
            "is_static": self._prepared.is_static,
            "is_runnable": self._prepared.is_runnable,
        }

    def _library(
        self, is_cpu: bool, folder: Path, flags: Sequence[str], tuning: Mapping[str, Any] | None
    ) -> Library:
        from halvik._compiler.cpu.library import CpuLibrary
        from halvik._compiler.gpu.kernel import Variant
        from halvik._compiler.gpu.library import GpuLibrary
        from halvik._compiler.gpu.variants import FAMILIES

        if is_cpu:
            return CpuLibrary()
        if tuning is None:
            return GpuLibrary(lambda family: FAMILIES[family][0])

        def choose(family: str) -> Variant:
            # It brings in ONNX Runtime, which a program with no hot operator needn't wait for.
            from halvik._compiler.tuning import Tuner

            tuner = Tuner(folder, lambda it: self.compile(folder, [*it, *flags]), **tuning)
            return tuner.choose(family)

        return GpuLibrary(choose)

    def compile(self, folder: Path, arguments: Sequence[str]) -> bool:
        """Runs the compiler in a folder, where it leaves its log. Says whether it succeeded."""
        from iree.compiler.tools.binaries import find_tool

        if self._resident and self._resident(folder, arguments):
            return True
        with (folder / "compiler.log").open("wb") as log:
            command = [find_tool("iree-compile"), *arguments]
            options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.compiler = subprocess.Popen(command, cwd=folder, **options)
            return self.compiler.wait() == 0

    def check(
        self,
        folder: Path,
        module: str,
        plain: str | None,
        devices: Sequence[str],
        plugins: Sequence[Path],
    ) -> list[str]:
        """With no devices, it takes the best that can run the module."""
        for plugin in plugins:
            halvik.load_plugin(plugin)
        weights = self._prepared.weights.get(PARAMETERS)
        try:
            uris: Sequence[str | None] = [*devices] or [None]
            modules = [halvik.load(folder / module, it, weights, mmap=True) for it in uris]
            return self._prepared.check(
                {it._device.uri: it for it in modules}, folder / plain if plain else None
            )
        except (RuntimeError, ValueError) as error:
            raise MismatchError(f"the module doesn't run: {brief(error)}") from error

"""Times a module in a process of its own, with `halvik bench`."""

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from halvik._native import VmModule
from halvik.dtypes import DTYPE_TO_ABI_TYPE

__all__ = ["benchmark_exe", "benchmark_module"]

# An array with more elements goes through a file, since a command line is short.
_MOST_AS_TEXT = 64


class BenchmarkResult(NamedTuple):
    """The mean of one run's calls. Times are a number and a unit, and `report` has it all."""

    benchmark_name: str
    time: str
    cpu_time: str
    iterations: str
    report: dict[str, Any]


class BenchmarkToolError(Exception):
    """The program failed."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class BenchmarkTimeoutError(Exception):
    """The program was ended at its time-out."""


def benchmark_exe() -> str:
    """Where the `halvik` program of this environment is installed."""
    import sysconfig

    return os.path.join(
        sysconfig.get_path("scripts"), "halvik.exe" if os.name == "nt" else "halvik"
    )


def _build_benchmark_args(
    module: VmModule | str | os.PathLike[str],
    entry_function: str | None = None,
    inputs: Sequence[Any] | None = None,
    executable: str | os.PathLike[str] | None = None,
    **kwargs: Any,
) -> tuple[list[str], memoryview | None]:
    """The program with its flags, and its standard input."""
    blob = module.stashed_flatbuffer_blob if isinstance(module, VmModule) else None
    source = "-" if isinstance(module, VmModule) else os.fspath(module)
    args = [os.fspath(executable or benchmark_exe()), f"--module={source}"]
    if entry_function is not None:
        args.append(f"--function={entry_function}")
    for name, values in kwargs.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            args.append(f"--{name}={str(value).lower() if isinstance(value, bool) else value}")
    return args + [f"--input={_as_text(value)}" for value in inputs or ()], blob


def _as_text(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return str(value)
    texts = [str(element) for element in value.flat]
    type_name = "x".join([*map(str, value.shape), DTYPE_TO_ABI_TYPE[value.dtype]])
    return f"{type_name}={','.join(texts[:1] if len(set(texts)) == 1 else texts)}"


def _stored(value: Any, path: str) -> Any:
    if not isinstance(value, np.ndarray) or 0 < value.size <= _MOST_AS_TEXT:
        return value
    np.save(path, value)
    return f"@{path}"


def benchmark_module(
    module: VmModule | str | os.PathLike[str],
    entry_function: str | None = None,
    inputs: Sequence[Any] | None = None,
    timeout: float | None = None,
    executable: str | os.PathLike[str] | None = None,
    **kwargs: Any,
) -> list[BenchmarkResult]:
    """Times a function, which may be left out if there is only one.

    Inputs are arrays, or text such as `2xf32=1 2`. Other keywords are flags of `halvik bench`, such
    as `device` and `iterations`; `benchmark_repetitions` is the number of runs. `executable` is
    another `halvik` program.
    """
    import tempfile

    if isinstance(module, VmModule):
        _check_function(module, entry_function)
    runs = int(kwargs.pop("benchmark_repetitions", 1))
    if str(least := kwargs.pop("benchmark_min_time", "")).endswith("x"):
        kwargs["iterations"] = least[:-1]
    with tempfile.TemporaryDirectory() as folder:
        given = [_stored(it, f"{folder}/{at}.npy") for at, it in enumerate(inputs or ())]
        (program, *flags), blob = _build_benchmark_args(
            module, entry_function, given, executable, **kwargs
        )
        start = [program] if executable else [sys.executable, "-m", "halvik"]
        return [
            _run([*start, "bench", "--format=json", *flags], blob, timeout) for _ in range(runs)
        ]


def _check_function(module: VmModule, name: str | None) -> None:
    names = module.function_names
    twins = [f"{name}$async" for name in names]
    options = [name for name in names if not name.startswith("__") and name not in twins]
    if name is None and len(options) > 1:
        raise ValueError(f"No function specified with multiple options {options}")
    if name is not None and name not in names:
        raise ValueError(f"Attempted to benchmark unknown function {name} of options {options}")


def _run(command: list[str], blob: memoryview | None, timeout: float | None) -> BenchmarkResult:
    import json
    import subprocess

    try:
        done = subprocess.run(command, input=blob or b"", capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise BenchmarkTimeoutError(f"Benchmark timed out after {timeout} seconds") from None
    if done.returncode != 0:
        raise BenchmarkToolError(done.stderr.decode(errors="replace"))
    report = json.loads(done.stdout)
    count = len(report["samples_ns"])
    time, cpu_time = sum(report["samples_ns"]) / count / 1e6, report["cpu_ns"] / count / 1e6
    name = f"BM_{report['function']}/process_time/real_time"
    report |= {"name": name, "iterations": count, "time_unit": "ms"}
    report |= {"real_time": time, "cpu_time": cpu_time}
    return BenchmarkResult(name, f"{time} ms", f"{cpu_time} ms", str(count), report)

"""Measures the CPU driver's compiler of WGSL and SPIR-V beside a software GPU.

Each function prints its tables and returns the names of the targets that were missed.
"""

import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from bench import report, rows
from bench.measure import TOLERANCE, BenchError, output
from bench.models import Model

DEVICE = "local-task"
# Targets for our time over the other's.
EACH_KERNEL = 1.0
ALL_KERNELS = 0.33
PLAIN_RUST = 1.5
START_UP = 0.33


def kernels(names: list[str], halvik: Path, rounds: int) -> list[str]:
    """Checks each kernel against Vulkan, and times both. With no rounds, it only checks."""
    timer = halvik.with_stem("halvik-bench-kernels")
    results = []
    for name in names:
        print(f"running kernels/{name}", file=sys.stderr)
        results.append(json.loads(output([str(timer), DEVICE, "vulkan", str(rounds), name])))
    print(f"\n{len(results)} kernels agree on {DEVICE} and on {results[0]['peer']}.")
    if rounds == 0:
        return []
    pairs = {r["name"]: (median(r["ours_ns"]) / 1e6, median(r["peer_ns"]) / 1e6) for r in results}
    lines = [(name, *pair, EACH_KERNEL) for name, pair in pairs.items()]
    if names == rows.KERNELS:
        ours, peer = (geometric_mean(times) for times in zip(*pairs.values(), strict=True))
        lines.append(("geometric mean", ours, peer, ALL_KERNELS))
    lines += [
        (f"{r['name']}, beside Rust", pairs[r["name"]][0], median(r["rust_ns"]) / 1e6, PLAIN_RUST)
        for r in results
        if r["rust_ns"]
    ]
    print(f"\nMedian milliseconds a dispatch, over {rounds} rounds in turns. The other side is")
    print("the same WGSL on that Vulkan device, or a plain Rust loop on every core.\n")
    return _compare("Kernel", "Other", lines)


def start_up(model: Model, halvik: Path, rounds: int) -> list[str]:
    """Runs a Vulkan-target module in a new process. With no rounds, it only checks."""
    spec = find_spec("iree._runtime_libs")
    if spec is None or spec.origin is None:
        raise BenchError("iree-base-runtime is not installed; run `cargo xtask bench`")
    # The program itself, without the Python script that usually starts it.
    peer = Path(spec.origin).with_name("iree-run-module")
    runners = [[str(halvik), "run", f"--device={DEVICE}"], [str(peer), "--device=vulkan"]]
    # The first run of each isn't counted: it fills the file cache, and the peer's shader cache.
    runs = [[_run_once(runner, model) for runner in runners] for _ in range(1 + rounds)][1:]
    print(f"\nVulkan-target MiniLM on {DEVICE} is within {TOLERANCE} of ONNX Runtime's answer.")
    if rounds == 0:
        return []
    (our_time, our_peak), (peer_time, peer_peak) = np.median(runs, axis=0)
    print(f"\nFrom process start to result, as medians of {rounds} runs in turns. Halvik compiles")
    print("its kernels every time; IREE runs on Vulkan, with the driver's shader cache warm.\n")
    lines = [
        ("milliseconds", our_time * 1e3, peer_time * 1e3, START_UP),
        ("peak MiB", our_peak / 2**20, peer_peak / 2**20, 1.0),
    ]
    return [f"{rows.START_UP} ({name})" for name in _compare(rows.START_UP, "IREE", lines)]


def _run_once(runner: list[str], model: Model) -> list[float]:
    """The seconds and the peak bytes of a run whose answer is right."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "result.npy"
        call = [f"--module={model.module('vulkan')}", "--function=main", f"--output=@{result}"]
        call += [f"--input=@{path}" for path in model.inputs]
        figures = output([sys.executable, "-m", "bench.once", *runner, *call])
        error = float(np.abs(np.load(result) - np.load(model.expected)).max())
    if not error <= TOLERANCE:  # So written that NaN fails.
        raise BenchError(
            f"{runner[0]} is {error:.2g} from ONNX Runtime's answer, expected at most {TOLERANCE}"
        )
    return [float(figure) for figure in figures.split()]


def _compare(title: str, other: str, lines: list[tuple[str, float, float, float]]) -> list[str]:
    """Each line is a name, our figure, the other's figure, and the target for their ratio."""
    missed = [name for name, ours, theirs, at_most in lines if ours > at_most * theirs]
    report.table(
        [
            {
                title: name,
                "Halvik": f"{ours:.2f}",
                other: f"{theirs:.2f}",
                "Ratio": f"{ours / theirs:.2f}",
                "Target": f"{at_most:.2f} {'MISSED' if name in missed else 'met'}",
            }
            for name, ours, theirs, at_most in lines
        ]
    )
    return missed

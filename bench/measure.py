"""Checks and times one row, on Halvik and on IREE's runtime."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.models import TOOLS, Model
from bench.rows import Row

TOLERANCE = 2e-3
PATIENCE_S = 60
PLUGINS = {"cpu": "halvik_driver_cpu", "vulkan": "halvik_driver_wgpu"}
PEER = [sys.executable, "-m", "bench.peer"]


class BenchError(Exception):
    """A runtime failed, or gave a wrong answer."""


class HangError(BenchError):
    """A runtime did not end."""


@dataclass
class Timing:
    """One runtime's calls, over all rounds."""

    device: str = ""
    samples_ns: list[int] = field(default_factory=list)
    cpu_ns: int = 0

    def add_round(self, command: list[str], iterations: int) -> "Timing":
        counts = [f"--iterations={iterations}", f"--warmup={max(1, iterations // 5)}"]
        try:
            report = json.loads(output([*command, *counts]))
        except HangError as error:
            if command[: len(PEER)] != PEER:
                raise
            # The peer is not under test: one hang of its own should not cost the whole run.
            print(f"warning: {error}; trying once more", file=sys.stderr)
            report = json.loads(output([*command, *counts]))
        self.device = report["device"]
        self.samples_ns += report["samples_ns"]
        self.cpu_ns += report["cpu_ns"]
        return self

    def milliseconds(self, percentile: float = 50) -> float:
        return float(np.percentile(self.samples_ns, percentile)) / 1e6

    @property
    def busy_cores(self) -> float:
        return self.cpu_ns / sum(self.samples_ns)


@dataclass(frozen=True)
class Comparison:
    row: Row
    ours: Timing
    peer: Timing
    peer_flags: list[str]

    @property
    def ratio(self) -> float:
        return self.ours.milliseconds() / self.peer.milliseconds()

    @property
    def missed(self) -> bool:
        return self.row.at_most is not None and self.ratio > self.row.at_most


def usable_cpus() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def check(row: Row, model: Model, halvik: Path) -> dict[str, float]:
    """The largest difference from ONNX Runtime's answer, for each way of running the row."""
    pattern = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")
    plugin = halvik.with_name(pattern.format(PLUGINS[row.target]))
    runners = {
        "built in": [str(halvik), "run"],
        "plugin": [str(halvik), "run", f"--plugin={plugin}"],
        "IREE": [str(TOOLS / "iree-run-module")],
    }
    expected = np.load(model.expected)
    errors = {}
    for way, runner in runners.items():
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch) / "result.npy"
            output([*runner, *_call(row, model), f"--output=@{result}"])
            found = np.load(result)
        if (found.dtype, found.shape) != (expected.dtype, expected.shape):
            raise BenchError(
                f"{row.name} ({way}) gave {found.dtype}{found.shape}, "
                f"expected {expected.dtype}{expected.shape}"
            )
        errors[way] = float(np.abs(found - expected).max())
        if not errors[way] <= TOLERANCE:  # So written that NaN fails.
            raise BenchError(
                f"{row.name} ({way}) is {errors[way]:.2g} from ONNX Runtime's answer, "
                f"expected at most {TOLERANCE}"
            )
    return errors


def compare(row: Row, model: Model, halvik: Path, rounds: int) -> Comparison:
    """Times both runtimes in turns, so that a change in the machine's speed reaches both."""
    call = _call(row, model)
    peer_flags = min(
        _peer_settings(row.device),
        key=lambda flags: Timing().add_round([*PEER, *call, *flags], row.iterations).milliseconds(),
    )
    result = Comparison(row, Timing(), Timing(), peer_flags)
    turns = [
        (result.ours, [str(halvik), "bench", "--format=json", *call]),
        (result.peer, [*PEER, *call, *peer_flags]),
    ]
    for _ in range(rounds):
        for timing, command in turns:
            timing.add_round(command, row.iterations)
        turns.reverse()
    return result


def _peer_settings(device: str) -> list[list[str]]:
    """The settings that the peer is tried with; it competes with its fastest."""
    workers: list[list[str]] = [[]]
    if device == "local-task":
        # By default it has a worker for each physical core, and they sleep as soon as they idle.
        every_cpu = f"--task_topology_cpu_ids={','.join(map(str, usable_cpus()))}"
        workers += [[every_cpu], [every_cpu, "--task_worker_spin_us=50"]]
    return [[*flags, *pool] for flags in workers for pool in ([], ["--device_allocator=caching"])]


def _call(row: Row, model: Model) -> list[str]:
    inputs = [f"--input=@{path}" for path in model.inputs]
    if model.weights.exists():
        inputs.append(f"--parameters=model={model.weights}")
    module = model.module(row.target)
    return [f"--module={module}", f"--device={row.device}", "--function=main", *inputs]


def output(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        raise HangError(f"`{shlex.join(command)}` did not end in {PATIENCE_S} s") from None
    if done.returncode != 0:
        raise BenchError(f"`{shlex.join(command)}` failed ({done.returncode}):\n{done.stderr}")
    return done.stdout

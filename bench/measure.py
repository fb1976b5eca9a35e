"""Checks and times one row, on Halvik and on IREE's runtime."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bench.folder import BenchError, Model
from bench.rows import Row

PATIENCE_S = 120
PLUGINS = {"cpu": "halvik_driver_cpu", "vulkan": "halvik_driver_wgpu"}
PEER = "iree.runtime"


class HangError(BenchError):
    """A runtime did not end."""


@dataclass
class Timing:
    """One runtime's steps, over all rounds. Each round is a process of its own."""

    runtime: str
    row: Row
    model: Model | None
    flags: tuple[str, ...] = ()
    samples_ns: list[int] = field(default_factory=list)
    cpu_ns: int = 0
    wall_ns: int = 0

    def add_round(self) -> "Timing":
        command = [sys.executable, "-m", "bench.worker", self.runtime, self.row.work]
        command += [self.row.device, *self.flags]
        command += [f"--folder={self.model.folder}"] if self.model else []
        try:
            report = json.loads(output(command))
        except HangError as error:
            if self.runtime != PEER:
                raise
            # The peer is not under test: one hang of its own should not cost the whole run.
            print(f"warning: {error}; trying once more", file=sys.stderr)
            report = json.loads(output(command))
        self.samples_ns += report["samples_ns"]
        self.cpu_ns += report["cpu_ns"]
        self.wall_ns += report["wall_ns"]
        return self

    def seconds(self, percentile: float = 50) -> float:
        return float(np.percentile(self.samples_ns, percentile)) / 1e9

    @property
    def cpu_seconds(self) -> float:
        """What a step costs in all of the process's threads."""
        return self.cpu_ns / len(self.samples_ns) / 1e9

    @property
    def steps_a_second(self) -> float:
        return len(self.samples_ns) / self.wall_ns * 1e9


def usable_cpus() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def peer_program() -> Path:
    """`iree-run-module` itself, without the Python script that usually starts it."""
    spec = find_spec("iree._runtime_libs")
    if spec is None or spec.origin is None:
        raise BenchError("iree-base-runtime is not installed; run `cargo xtask bench`")
    return Path(spec.origin).with_name("iree-run-module")


def run_once(runner: list[str], model: Model, target: str) -> tuple[float, str]:
    """Runs a command and checks its answer. Returns the answer's error, and what it printed."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "result.npy"
        printed = output([*runner, *model.flags(target), f"--output=@{result}"])
        return model.check(np.load(result), f"{shlex.join(runner)} on {model.folder}"), printed


def check(row: Row, model: Model, halvik: Path) -> dict[str, float]:
    """The largest difference from ONNX Runtime's answer, for each way of running the row."""
    pattern = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")
    plugin = halvik.with_name(pattern.format(PLUGINS[row.target]))
    runners = {
        "built in": [str(halvik), "run"],
        "plugin": [str(halvik), "run", f"--plugin={plugin}"],
    }
    return {
        way: run_once([*runner, f"--device={row.device}"], model, row.target)[0]
        for way, runner in runners.items()
    }


def compare(row: Row, model: Model | None, rounds: int) -> tuple[Timing, Timing]:
    """Our timing and the peer's."""
    flags: tuple[str, ...] = ()
    if row.device == "local-task":
        # The peer has a worker for each physical core, and we have one for each CPU. It competes
        # with whichever suits it.
        every_cpu = (f"--task_topology_cpu_ids={','.join(map(str, usable_cpus()))}",)
        flags = min(
            flags, every_cpu, key=lambda it: Timing(PEER, row, model, it).add_round().seconds()
        )
    ours, peer = Timing("halvik", row, model), Timing(PEER, row, model, flags)
    take_turns([ours, peer], rounds)
    return ours, peer


def take_turns(timings: list[Timing], rounds: int) -> None:
    """In turns, so that a change in the machine's speed reaches them all."""
    for number in range(rounds):
        for timing in timings[:: -1 if number % 2 else 1]:
            timing.add_round()


def output(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        raise HangError(f"`{shlex.join(command)}` did not end in {PATIENCE_S} s") from None
    if done.returncode != 0:
        raise BenchError(f"`{shlex.join(command)}` failed ({done.returncode}):\n{done.stderr}")
    return done.stdout

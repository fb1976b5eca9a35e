"""Times `halvik run` from the start of its process to its result, beside `iree-run-module`."""

import sys
from pathlib import Path

import numpy as np

from bench import measure, report
from bench.folder import Model
from bench.report import Ratio
from bench.rows import StartUp

# A process varies more than a call does, and a short one costs little.
RUNS_A_ROUND = 3


def run(rows: list[StartUp], models: dict[str, Model], halvik: Path, rounds: int) -> list[Ratio]:
    """With no rounds, it only checks the answers."""
    lines = [line for row in rows for line in _compare(row, models[row.work], halvik, rounds)]
    return report.ratios("From process start to result, in turns:", lines, ("Halvik", "IREE"))


def _compare(row: StartUp, model: Model, halvik: Path, rounds: int) -> list[Ratio]:
    print(f"running {row.name}", file=sys.stderr)
    peer_device = "local-task" if row.target == "cpu" else "vulkan"
    mode = ["--module_mode=mmap"] if row.mmap else []
    runners = [
        [str(halvik), "run", "--device=local-task", *mode],
        [str(measure.peer_program()), f"--device={peer_device}", *mode],
    ]

    def once(runner: list[str]) -> list[float]:
        watched = [sys.executable, "-m", "bench.once", *runner]
        return [float(it) for it in measure.run_once(watched, model, row.target)[1].split()]

    # The first run of each isn't counted: it fills the file cache, and the peer's shader cache.
    runs = [[once(runner) for runner in runners] for _ in range(1 + rounds * RUNS_A_ROUND)][1:]
    if not runs:
        return []
    (our_time, our_peak), (peer_time, peer_peak) = np.median(runs, axis=0)
    paired = float(np.median([ours[0] / peer[0] for ours, peer in runs]))
    return [
        Ratio(row.name, our_time, peer_time, row.time_at_most, paired=paired),
        Ratio(
            f"{row.name}, memory", our_peak, peer_peak, row.memory_at_most, show=report.mebibytes
        ),
    ]

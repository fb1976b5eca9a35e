"""Has several processes take short turns at the same work.

A shared machine's speed can halve from one second to the next. Turns of a few hundredths of a
second see the same machine, so the ratio of neighbouring turns is steady where the times are not.
"""

import json
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bench.folder import BenchError, Model
from bench.measure import PATIENCE_S
from bench.rows import Row


@dataclass(frozen=True)
class Pace:
    """How long turns and rounds last."""

    turn_s: float = 0.02
    # A round lasts until each process has had one of these: so many seconds, and so many turns.
    enough: tuple[tuple[float, int], ...] = ((0.6, 24), (2.4, 4))
    patience_s: float = PATIENCE_S  # For a whole round.


BRISK = Pace()


@dataclass
class Timing:
    """One runtime's steps, by turn. The command answers as `bench.worker` does."""

    command: list[str]
    turns: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, runtime: str, row: Row, model: Model | None, flags: tuple[str, ...] = ()) -> Self:
        command = [sys.executable, "-m", "bench.worker", runtime, row.work, row.device, *flags]
        command += [f"--bytecode={row.bytecode}"] * bool(row.bytecode)
        return cls(command + ([f"--folder={model.folder}"] if model else []))

    @property
    def samples_ns(self) -> list[int]:
        return [sample for turn in self.turns for sample in turn["samples_ns"]]

    def seconds(self, percentile: float = 50) -> float:
        return float(np.percentile(self.samples_ns, percentile)) / 1e9

    def mean_seconds(self, clock: str) -> float:
        """For a step, by the `wall` clock or in `cpu` time of all the process's threads."""
        return float(sum(turn[f"{clock}_ns"] for turn in self.turns) / len(self.samples_ns) / 1e9)

    def over(self, other: "Timing") -> float:
        """The median, over turns, of this one's median time over the other's."""
        mine, theirs = ([np.median(it["samples_ns"]) for it in x.turns] for x in (self, other))
        return float(np.median(np.divide(mine, theirs)))


def take_turns(timings: list[Timing], rounds: int, pace: Pace = BRISK) -> None:
    """Each round has new processes, since where its memory lies changes a process's speed."""
    for _ in range(rounds):
        with ExitStack() as stack:
            order = [(it, stack.enter_context(_worker(it.command, pace))) for it in timings]
            for _, warm_up in order:
                warm_up()
            start, count = time.monotonic(), 0
            while not any(
                time.monotonic() - start >= seconds * len(order) and count >= turns
                for seconds, turns in pace.enough
            ):
                for timing, turn in order[:: -1 if count % 2 else 1]:
                    timing.turns.append(turn())
                count += 1


def _pause(child: subprocess.Popen[str], paused: bool) -> None:
    """On Vulkan the peer keeps two cores busy while it has nothing to do."""
    if sys.platform != "win32":
        child.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)


@contextmanager
def _worker(command: list[str], pace: Pace) -> Iterator[Callable[[], Any]]:
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def turn() -> Any:
        assert child.stdin is not None
        assert child.stdout is not None
        _pause(child, False)
        print(pace.turn_s, file=child.stdin, flush=True)
        if line := child.stdout.readline():
            _pause(child, True)
            return json.loads(line)
        raise BenchError(f"`{shlex.join(command)}` failed, or did not end in {pace.patience_s} s")

    watchdog = threading.Timer(pace.patience_s, child.kill)
    with child:
        watchdog.start()
        try:
            yield turn
        finally:
            watchdog.cancel()
            child.kill()

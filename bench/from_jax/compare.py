"""Checks and times the `jax` rows."""

import json
import os
import sys
import tempfile
from typing import Any
from unittest import mock

import numpy as np

from bench import report
from bench.folder import BenchError
from bench.measure import output
from bench.report import Ratio
from bench.rows import JAX
from bench.turns import Pace, Timing, take_turns

_SIDES = "halvik", "cpu"
_PACE = Pace(turn_s=0.1)
_LONGEST_FIRST_CALL = 0.3


def _command(*words: str) -> list[str]:
    return [sys.executable, "-m", "bench.from_jax.worker", *words]


def _answer(*words: str) -> Any:
    return json.loads(output(_command(*words)))


def run(works: list[str], rounds: int) -> list[Ratio]:
    lines, limits = [], []
    for work in works:
        name = f"jax/{work}"
        print(f"running {name}", file=sys.stderr)
        if work == "eager":
            with (
                tempfile.TemporaryDirectory() as it,
                mock.patch.dict(os.environ, HALVIK_CACHE_DIR=it),
            ):
                first, *ours = _answer("halvik", work)
            theirs = np.median(_answer("cpu", work))
            lines.append(Ratio(f"{name}, median", np.median(ours), theirs, None))
            limits.append(Ratio(f"{name}, median", np.median(ours), _LONGEST_FIRST_CALL, JAX[work]))
            limits.append(Ratio(f"{name}, slowest", max(ours), _LONGEST_FIRST_CALL, None))
            limits.append(Ratio(f"{name}, a process's first", first, _LONGEST_FIRST_CALL, None))
        elif work == "memory":
            early, late = _answer("halvik", work)
            name += ", 10,000 steps later"
            limits.append(Ratio(name, late, early, JAX[work], show=report.mebibytes))
        else:
            ours, theirs = (_answer(it, work, "once") for it in _SIDES)
            if not np.allclose(ours, theirs, rtol=1e-3):
                raise BenchError(f"{name} gives {ours}, where JAX's CPU gives {theirs}")
            if rounds:
                take_turns(sides := [Timing(_command(it, work)) for it in _SIDES], rounds, _PACE)
                seconds = [it.seconds() for it in sides]
                paired = sides[0].over(sides[1])
                lines.append(Ratio(name, seconds[0], seconds[1], JAX[work], paired=paired))
    lines = report.ratios("JAX, on local-task:", lines, ("Halvik", "JAX's CPU"))
    return lines + report.ratios(
        "JAX's first calls, and its memory:", limits, ("Halvik", "Against")
    )

"""Times what `halvik.load` makes of an ONNX file: its checks, its calls and its next load."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnxruntime

import halvik
from bench import graphs, models, report
from bench.folder import BenchError
from bench.report import Ratio
from halvik._compiler.from_onnx import FromOnnx
from halvik._compiler.program import host, scope
from halvik._compiler.sources import Job

SECONDS_A_ROUND = 3
MOST_FOR_CHECKS = 1.02


def _in_turns(
    name: str, sides: Sequence[Callable[[], object]], seconds: float, at_most: float | None = None
) -> Ratio:
    def once(side: Callable[[], object]) -> float:
        started = time.perf_counter()
        side()
        return time.perf_counter() - started

    print(f"running {name}", file=sys.stderr)
    turns, end = list[list[float]](), time.monotonic() + seconds
    while len(turns) < 8 or time.monotonic() < end:
        # Whichever goes second finds the caches as the other left them.
        order = 1 if len(turns) % 2 else -1
        turns.append([once(it) for it in sides[::order]][::order])
    ours, other = np.median(turns[1:], axis=0)
    return Ratio(name, ours, other, at_most, paired=float(np.median([a / b for a, b in turns[1:]])))


def _build(path: Path, device: str, has_checks: bool) -> Any:
    """No option leaves the checks out, so this runs the steps itself, with them switched off."""
    is_cpu, folder = device.startswith("local"), Path(tempfile.mkdtemp(dir=path.parent))
    with contextlib.ExitStack() as patches:
        for owner, name in [] if has_checks else [(host, "require_all"), (scope, "fail_unless")]:
            patches.enter_context(mock.patch.object(owner, name))
        prepared = FromOnnx(Job(path, folder, scope.Style(reductions=is_cpu), {}, False, [], []))
    flags = [*models.TARGETS["cpu" if is_cpu else "vulkan"], "--iree-opt-level=O0"]
    if not is_cpu:
        flags.append("--iree-vulkan-target-features=spirv:v1.3,cap:Shader,cap:Int64")
    module = folder / "module.vmfb"
    subprocess.check_call([models.TOOLS / "iree-compile", prepared.program, *flags, "-o", module])
    return halvik.load(module, device, list(prepared.weights.values()))


def run(rounds: int) -> list[Ratio]:
    seconds, lines = rounds * SECONDS_A_ROUND, []
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, HALVIK_CACHE_DIR=scratch),
    ):
        for name in "minilm", "resnet18":
            network, feeds = getattr(graphs, name)(np.random.default_rng(16))
            onnx.save(network, path := Path(scratch, f"{name}.onnx"))
            lines += _beside_onnx_runtime(name, path, feeds, seconds)
        feeds = graphs.minilm(np.random.default_rng(16))[1]
        for device in "local-task", "vulkan":
            builds = [_build(Path(scratch, "minilm.onnx"), device, it) for it in (True, False)]
            sides = [_call(it, feeds) for it in builds]
            lines.append(
                _in_turns(f"minilm/{device}, over no checks", sides, seconds, MOST_FOR_CHECKS)
            )
    return report.ratios("From an ONNX file, with no option:", lines, ("Halvik", "Other"))


def _call(model: Any, feeds: dict[str, Any]) -> Callable[[], Any]:
    return lambda: model(**feeds).to_host()


def _beside_onnx_runtime(
    name: str, path: Path, feeds: dict[str, Any], seconds: float
) -> list[Ratio]:
    options = onnxruntime.SessionOptions()
    # Its idle threads would otherwise spin through our turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    peer, ours = (
        onnxruntime.InferenceSession(path, options),
        _call(halvik.load(path, "local-task"), feeds),
    )
    if not np.allclose(ours(), peer.run(None, feeds)[0], atol=1e-3):
        raise BenchError(f"{name} is wrong")
    loads = [lambda: halvik.load(path, "local-task"), lambda: onnxruntime.InferenceSession(path)]
    return [
        _in_turns(
            f"{name}/local-task, over ONNX Runtime", [ours, lambda: peer.run(None, feeds)], seconds
        ),
        _in_turns(f"{name}, a later load, over ONNX Runtime", loads, 0),
    ]

"""Checks and times calls and models beside other runtimes, and WGSL kernels beside Vulkan."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from bench import all_reduce, calls, chart, jit, report, rows, scaling, start_up, weights
from bench.folder import BenchError, Model


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="cargo xtask bench",
        description=__doc__,
        epilog=f"The rows are {', '.join(rows.NAMES)}. "
        "Those of cpu are beside ONNX Runtime's CPU provider and llama.cpp, and those of webgpu "
        "beside its WebGPU provider. They install PyTorch, and run only for a word that begins "
        "with cpu or webgpu, such as cpu, cpu/resnet18 or cpu/2-threads. "
        "Those of jax are beside JAX's CPU back end, and run only when they are named too. "
        "So do workers/ray, which is Ray's workers beside independent processes, and those of mpi, "
        "which are beside a plain MPI program. "
        "The exit status is 1 if an answer is wrong or a target is missed.",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a row, or parts of its name")
    parser.add_argument(
        "--models",
        type=Path,
        metavar="DIR",
        help="take the models from DIR/MODEL/{cpu.vmfb,vulkan.vmfb,in0.npy,...,expected.npy}",
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="times to repeat each row (default 3)"
    )
    parser.add_argument("--check-only", action="store_true", help="check answers, time nothing")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios to IREE")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not {"HALVIK_BIN", "HALVIK_CACHE"} <= os.environ.keys():
        parser.error("HALVIK_BIN or HALVIK_CACHE is not set; run `cargo xtask bench`")
    try:
        names = rows.select(options.rows)
    except ValueError as error:
        parser.error(str(error))

    try:
        lines = measure(
            names, options.models, 0 if options.check_only else options.rounds, options.chart
        )
    except (BenchError, subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
    if lines:
        report.setting(rows.peers(names))
    if missed := [line.name for line in lines if line.missed]:
        sys.exit(f"error: the target was missed on {'; '.join(missed)}")


def measure(
    names: list[str], given: Path | None, rounds: int, svg: Path | None
) -> list[report.Ratio]:
    halvik = Path(os.environ["HALVIK_BIN"])
    chosen = [row for row in rows.ROWS if row.name in names]
    start_ups = [row for row in rows.START_UPS if row.name in names]
    works = [row.work for row in chosen] + [row.work for row in start_ups]
    works += scaling.CROWDED_WORK * (rows.CROWDING in names) + rows.MODELS * (rows.CORES in names)
    models = {it: find(it, given) for it in dict.fromkeys(works) if it not in rows.QUEUE_WORK}

    calls.accuracy(chosen, models, halvik)
    lines = calls.speed(chosen, models, rounds) if rounds else []
    lines += start_up.run(start_ups, models, halvik, rounds)
    if svg and lines:
        chart.write(svg, lines)
    if kernels := [name for name in rows.KERNELS if f"kernels/{name}" in names]:
        lines += jit.run(kernels, halvik, rounds)
    if rounds and rows.CORES in names:
        calls.distance_from_perfect(models, rounds)
    if rounds and rows.GROWTH in names:
        lines += scaling.growth(halvik)
    if rounds and rows.CROWDING in names:
        lines += scaling.crowding(models, rounds)
    if rounds and rows.WEIGHTS in names:
        lines += weights.run(halvik)
    if rounds and rows.COMPILED in names:
        from bench import compiled

        lines += compiled.run(rounds)
    if from_onnx := [row for row in rows.ONNX if row.name in names]:
        from bench.from_onnx import compare

        # Both sets keep their files here, since they share most of them.
        lines += compare.run(from_onnx, Path(os.environ["HALVIK_CACHE"]) / "webgpu", halvik, rounds)
    if works := [work for work in rows.JAX if f"jax/{work}" in names]:
        from bench.from_jax.compare import run

        lines += run(works, rounds)
    if rows.RAY in names:
        from bench import workers

        lines += workers.run(rounds)
    if sums := [row for row in rows.ALL_REDUCES if row.name in names]:
        lines += all_reduce.run(sums, halvik, rounds)
    return lines


def find(work: str, given: Path | None) -> Model:
    if given and work in rows.MODELS:
        return Model(given / work)
    # Only now, so that `--help` works before the packages that build models are installed.
    from bench import models

    return models.cached(work, Path(os.environ["HALVIK_CACHE"]) / "models")


if __name__ == "__main__":
    main()

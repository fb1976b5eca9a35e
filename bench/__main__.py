"""Checks and times real models beside IREE's runtime, and WGSL kernels beside Vulkan."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from bench import rows


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="cargo xtask bench",
        description=__doc__,
        epilog=f"The rows are {', '.join(rows.NAMES)}. "
        "The exit status is 1 if an answer is wrong or a target is missed.",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a row, or one half of its name")
    parser.add_argument(
        "--models",
        type=Path,
        metavar="DIR",
        help="use DIR/MODEL/{cpu.vmfb,vulkan.vmfb,in0.npy,...,expected.npy} and build none",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns for each runtime (default 5)")
    parser.add_argument("--check-only", action="store_true", help="check answers, time nothing")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not {"HALVIK_BIN", "HALVIK_CACHE"} <= os.environ.keys():
        parser.error("HALVIK_BIN or HALVIK_CACHE is not set; run `cargo xtask bench`")
    try:
        names = rows.select(options.rows)
    except ValueError as error:
        parser.error(str(error))

    # Only now, so that `--help` works before the benchmark's packages are installed.
    from bench import jit, measure, models, report

    halvik, cache = Path(os.environ["HALVIK_BIN"]), Path(os.environ["HALVIK_CACHE"]) / "models"
    chosen = [row for row in rows.ROWS if row.name in names]
    kernels = [name for name in rows.KERNELS if f"kernels/{name}" in names]
    needed = [row.model for row in chosen] + ["minilm"] * (rows.START_UP in names)
    rounds = 0 if options.check_only else options.rounds
    missed = []
    try:
        built = {
            name: models.Model(options.models / name)
            if options.models
            else models.cached(name, cache)
            for name in dict.fromkeys(needed)
        }
        if chosen:
            report.accuracy({r.name: measure.check(r, built[r.model], halvik) for r in chosen})
        if chosen and rounds:
            results = []
            for row in chosen:
                print(f"timing {row.name}", file=sys.stderr)
                results.append(measure.compare(row, built[row.model], halvik, rounds))
            report.speed(results, rounds)
            missed += [result.row.name for result in results if result.missed]
        if rows.START_UP in names:
            missed += jit.start_up(built["minilm"], halvik, rounds)
        if kernels:
            missed += jit.kernels(kernels, halvik, rounds)
    except (measure.BenchError, subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
    if rounds:
        report.hardware()
    if missed:
        sys.exit(f"error: the target was missed on {', '.join(missed)}")


if __name__ == "__main__":
    main()

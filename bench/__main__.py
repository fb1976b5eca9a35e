"""Checks real models against ONNX Runtime, and times them beside IREE's runtime."""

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
        epilog=f"The rows are {', '.join(row.name for row in rows.ROWS)}. "
        "The exit status is 1 if an answer is wrong or a target is missed.",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a row, a model or a device")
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
        chosen = rows.select(options.rows)
    except ValueError as error:
        parser.error(str(error))

    # Only now, so that `--help` works before the benchmark's packages are installed.
    from bench import measure, models, report

    halvik, cache = Path(os.environ["HALVIK_BIN"]), Path(os.environ["HALVIK_CACHE"]) / "models"
    try:
        built = {
            name: models.Model(options.models / name)
            if options.models
            else models.cached(name, cache)
            for name in dict.fromkeys(row.model for row in chosen)
        }
        report.accuracy({row.name: measure.check(row, built[row.model], halvik) for row in chosen})
        if options.check_only:
            return
        results = []
        for row in chosen:
            print(f"timing {row.name}", file=sys.stderr)
            results.append(measure.compare(row, built[row.model], halvik, options.rounds))
    except (measure.BenchError, subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
    report.speed(results, options.rounds)
    if missed := [result.row.name for result in results if result.missed]:
        sys.exit(f"error: the target was missed on {', '.join(missed)}")


if __name__ == "__main__":
    main()

"""The rows of Python calls, beside IREE's runtime."""

import sys
from pathlib import Path

from bench import measure, report
from bench.folder import TOLERANCE, Model
from bench.report import Ratio, duration
from bench.rows import MODELS, Row


def accuracy(rows: list[Row], models: dict[str, Model], halvik: Path) -> None:
    errors = {
        row.name: measure.check(row, models[row.work], halvik) for row in rows if row.work in MODELS
    }
    report.table(
        f"Largest difference from ONNX Runtime's answer (at most {TOLERANCE}):",
        [
            {"Row": name} | {way: f"{error:.1e}" for way, error in ways.items()}
            for name, ways in errors.items()
        ],
    )


def speed(rows: list[Row], models: dict[str, Model], rounds: int) -> list[Ratio]:
    lines = {}
    for row in rows:
        print(f"timing {row.name}", file=sys.stderr)
        ours, peer = measure.compare(row, models.get(row.work), rounds)
        more = {
            "99th percentile": f"{duration(ours.seconds(99))} / {duration(peer.seconds(99))}",
            "CPU time": f"{duration(ours.cpu_seconds)} / {duration(peer.cpu_seconds)}",
        }
        lines[row.name] = Ratio(row.name, ours.seconds(), peer.seconds(), row.at_most, more)
    caption = f"Medians of {rounds} rounds in turns. Pairs are Halvik / IREE."
    report.ratios(caption, list(lines.values()), ("Halvik", "IREE"))
    _distance_from_perfect(lines)
    return list(lines.values())


def _distance_from_perfect(lines: dict[str, Ratio]) -> None:
    cores, cells = len(measure.usable_cpus()), []
    for model in MODELS:
        if (pool := lines.get(f"{model}/local-task")) and (one := lines.get(f"{model}/local-sync")):
            limit = one.ours / cores
            above = {"Halvik": pool.ours / limit - 1, "IREE": pool.other / limit - 1}
            cells.append(
                {"Model": model, "Limit": duration(limit)}
                | {name: f"{share:+.0%}" for name, share in above.items()}
            )
    report.table(f"Distance of local-task from our local-sync time over {cores} cores:", cells)

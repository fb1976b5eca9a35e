"""Prints the benchmark's results as Markdown."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from bench.measure import TOLERANCE, Comparison, usable_cpus


def accuracy(errors: dict[str, dict[str, float]]) -> None:
    print(f"\nLargest difference from ONNX Runtime's answer (at most {TOLERANCE}):\n")
    table(
        [
            {"Row": name} | {way: f"{error:.1e}" for way, error in ways.items()}
            for name, ways in errors.items()
        ]
    )


def speed(results: list[Comparison], rounds: int) -> None:
    print(f"\nMilliseconds a call, over {rounds} rounds in turns. Pairs are Halvik / IREE.\n")
    table([_cells(result) for result in results])
    print(f"\nPeer: iree-base-runtime {version('iree-base-runtime')}, with its fastest settings.\n")
    for result in results:
        settings = " ".join(result.peer_flags) or "its defaults"
        print(f"- {result.row.name}: Halvik on {result.ours.device}; IREE with {settings}")


def hardware() -> None:
    print(f"\nHardware: {_processor()}, {len(usable_cpus())} CPUs, {platform.system()}.")


def _cells(result: Comparison) -> dict[str, str]:
    ours, peer, at_most = result.ours, result.peer, result.row.at_most
    verdict = "MISSED" if result.missed else "met"
    return {
        "Row": result.row.name,
        "Halvik median": f"{ours.milliseconds():.2f}",
        "IREE median": f"{peer.milliseconds():.2f}",
        "Ratio": f"{result.ratio:.2f}",
        "Target": "none" if at_most is None else f"{at_most:.2f} {verdict}",
        "p99": f"{ours.milliseconds(99):.2f} / {peer.milliseconds(99):.2f}",
        "Busy cores": f"{ours.busy_cores:.2f} / {peer.busy_cores:.2f}",
    }


def table(rows: list[dict[str, str]]) -> None:
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    heading = {title: title for title in widths}
    rule = {title: "-" * width for title, width in widths.items()}
    for row in (heading, rule, *rows):
        print("|", " | ".join(row[title].ljust(width) for title, width in widths.items()), "|")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return match[1] if match else platform.processor() or platform.machine()

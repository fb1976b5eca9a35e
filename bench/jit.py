"""Times WGSL kernels on the CPU driver, beside a software GPU."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean, median

from bench import report, rows
from bench.measure import output
from bench.report import Ratio

DEVICE = "local-task"
# Targets for our time over the other's.
EACH_KERNEL = 1.0
ALL_KERNELS = 0.33
PLAIN_RUST = 1.5


def run(names: list[str], halvik: Path, rounds: int) -> list[Ratio]:
    """Checks each kernel against Vulkan, and times both. With no rounds, it only checks."""
    timer = halvik.with_stem("halvik-bench-kernels")
    results = []
    for name in names:
        print(f"running kernels/{name}", file=sys.stderr)
        results.append(json.loads(output([str(timer), DEVICE, "vulkan", str(rounds), name])))
    print(f"\n{len(results)} kernels agree on {DEVICE} and on {results[0]['peer']}.")
    if rounds == 0:
        return []

    def beside(other: str, ending: str, at_most: float) -> list[Ratio]:
        return [
            Ratio(
                it["name"] + ending, median(it["ours_ns"]) / 1e9, median(it[other]) / 1e9, at_most
            )
            for it in results
            if it[other]
        ]

    lines = beside("peer_ns", "", EACH_KERNEL)
    if names == rows.KERNELS:
        ours, peer = (
            geometric_mean(it) for it in zip(*((x.ours, x.other) for x in lines), strict=True)
        )
        lines.append(Ratio("geometric mean", ours, peer, ALL_KERNELS))
    lines += beside("rust_ns", ", beside Rust", PLAIN_RUST)
    caption = "A dispatch, beside the same WGSL on that device or a plain Rust loop on every core:"
    return report.ratios(caption, lines, ("Halvik", "Other"))

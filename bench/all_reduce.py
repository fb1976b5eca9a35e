"""A module's all-reduce under `mpirun`, beside a C program's `MPI_Allreduce`."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from bench import measure, report
from bench.folder import BenchError
from bench.report import Ratio
from bench.rows import AllReduce

# Each round starts both sides this many times, in turns.
TURNS = 3
# Open MPI's needs leave to run as root, and to start more ranks than there are cores.
FLAGS = {"openmpi": ["--allow-run-as-root", "--oversubscribe"], "mpich": []}
PROGRAM = """
func.func @main(%x: TYPE) -> TYPE {
  %all = flow.channel.default : !flow.channel
  %empty = tensor.empty() : TYPE
  %sums = flow.collective.all_reduce sum, f32, %empty, %x, %all
      : (TYPE, TYPE, !flow.channel) -> %empty as TYPE
  return %sums : TYPE
}"""


def run(rows: list[AllReduce], halvik: Path, rounds: int) -> list[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        lines = [compare(row, halvik, rounds, Path(scratch)) for row in rows]
    return report.ratios("A sum of floats over all ranks:", lines, ("Halvik", "Plain MPI"))


def compare(row: AllReduce, halvik: Path, rounds: int, folder: Path) -> Ratio:
    print(f"running {row.name}", file=sys.stderr)
    if not (installed := os.environ.get(f"HALVIK_TEST_{row.mpi.upper()}")):
        raise BenchError(f"{row.mpi} is not installed; run `cargo xtask bench mpi` on Linux")
    prefix, elements = Path(installed), row.size // 4
    launch = [str(prefix / "bin/mpirun"), *FLAGS[row.mpi], "-n", str(row.ranks)]
    counts = [str(elements), str(row.calls)]
    ours = [str(halvik.with_stem("halvik-bench-mpi")), str(compile_module(elements, folder))]
    sides = [ours, [str(compile_plain(prefix, folder))]]

    def seconds(side: list[str]) -> float:
        return median(map(float, measure.output([*launch, *side, *counts]).split()))

    turns = [[seconds(side) for side in sides] for _ in range(max(TURNS * rounds, 1))]
    times = [median(side) for side in zip(*turns, strict=True)]
    paired = median(first / second for first, second in turns)
    return Ratio(row.name, times[0], times[1], row.at_most if rounds else None, paired=paired)


def compile_module(elements: int, folder: Path) -> Path:
    source, module = folder / "sum.mlir", folder / "sum.vmfb"
    source.write_text(PROGRAM.replace("TYPE", f"tensor<{elements}xf32>"))
    compiler = Path(os.environ["HALVIK_TOOLS"]) / "iree-compile"
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    measure.output([str(compiler), str(source), *target, "-o", str(module)])
    return module


def compile_plain(prefix: Path, folder: Path) -> Path:
    source, program = Path(__file__).with_name("mpi") / "plain.c", folder / "plain"
    library = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
    measure.output([os.environ.get("CC", "cc"), "-O2", str(source), *library, "-o", str(program)])
    return program

"""Compiles every test program for a target, and prints the modules' paths, one on each line.

From the project's root, with the environment of `cargo xtask env`:

    "$HALVIK_TOOLS/python" -m tests.e2e.modules vulkan
"""

import argparse
import sys

from tests.e2e.harness.cases import all_programs
from tests.e2e.harness.compiler import TARGETS, HarnessError, compile_all


def modules(target):
    jobs = [(program, target) for program in all_programs() if target in program.targets]
    return [future.result() for future in compile_all(jobs).values()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=TARGETS)
    try:
        print(*modules(parser.parse_args().target), sep="\n")
    except HarnessError as error:
        sys.exit(f"error: {error}")

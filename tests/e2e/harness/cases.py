"""Pairs each `programs/TOPIC/NAME.mlir` with the function NAME in `programs/TOPIC/references.py`.

The function is the program written in NumPy. `@case` above it gives one set of arguments, and
`@program`, where needed, says how to compile and judge it.
"""

import functools
import importlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tests.e2e.harness.compiler import TARGETS, HarnessError

PROGRAMS = Path(__file__).parents[1] / "programs"


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    reference: Callable
    function: str = "main"
    # Absolute and relative, for floats. Integers and booleans must be exact.
    tolerance: float = 1e-5
    # The targets it is compiled for, each with the flags it needs beyond the usual ones.
    targets: dict = field(default_factory=lambda: dict.fromkeys(TARGETS, ()))

    @property
    def source(self):
        return PROGRAMS / f"{self.name}.mlir"


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    program: Program
    makers: tuple

    def arguments(self):
        """The same on every run: arrays for tensors, and Python numbers for scalars."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [make(rng) if callable(make) else make for make in self.makers]

    def expected(self):
        with np.errstate(invalid="ignore"):
            results = self.program.reference(*self.arguments())
        return [np.asarray(r) for r in (results if isinstance(results, tuple) else [results])]


def case(*arguments):
    """Adds a call. An argument is a number, an array, or a maker from `inputs`."""

    def add(reference):
        reference.calls = [arguments, *getattr(reference, "calls", [])]
        return reference

    return add


def program(**settings):
    """Changes fields of the reference's `Program`."""

    def change(reference):
        reference.settings = settings
        return reference

    return change


@functools.cache
def all_cases():
    cases = []
    for topic in sorted({source.parent.name for source in PROGRAMS.glob("*/*.mlir")}):
        module = importlib.import_module(f"tests.e2e.programs.{topic}.references")
        references = {name: f for name, f in vars(module).items() if hasattr(f, "calls")}
        if unpaired := references.keys() ^ {s.stem for s in (PROGRAMS / topic).glob("*.mlir")}:
            raise HarnessError(f"{topic}: {sorted(unpaired)} lack a .mlir file or a reference")
        for name, reference in references.items():
            found = Program(f"{topic}/{name}", reference, **getattr(reference, "settings", {}))
            for number, makers in enumerate(reference.calls, 1):
                suffix = f".{number}" if len(reference.calls) > 1 else ""
                cases.append(Case(found.name + suffix, found, makers))
    return cases


def all_programs():
    return list(dict.fromkeys(found.program for found in all_cases()))

"""Runs a module on samples, and refuses it unless a reference gives the same results."""

import _thread
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import halvik
from halvik._compiler.check.compare import difference
from halvik._compiler.check.samples import Sample
from halvik._compiler.errors import InvalidError, MismatchError, brief

Opinions = Callable[[Sample], Iterable[tuple[str, list[Any] | Exception]]]
LOOP_SECONDS = 60
"""A model with loops may never end on inputs that are made up, so it gets this long."""


class UnsuitableError(Exception):
    """The module or the reference refuses a sample, which then shows nothing."""


def run(function: halvik.FunctionInvoker, sample: Sample) -> list[Any]:
    results = function(*sample.values())
    results = results if isinstance(results, tuple) else () if results is None else (results,)
    return [np.asarray(it) for it in results]


def describe(sample: Sample) -> str:
    shapes = [f"{name} {'x'.join(map(str, it.shape)) or 'scalar'}" for name, it in sample.items()]
    return ", ".join(shapes[:3] + ["..."] * (len(shapes) > 3)) or "no inputs"


@dataclass
class Trial:
    functions: dict[str, halvik.FunctionInvoker]
    """The one that is checked, on each device."""
    outputs: Sequence[str]
    opinions: Opinions
    is_coarse: bool
    has_loops: bool = False

    def _run(self, function: halvik.FunctionInvoker, sample: Sample) -> list[Any]:
        timer = threading.Timer(LOOP_SECONDS, _thread.interrupt_main)
        if self.has_loops:
            timer.start()
        try:
            return run(function, sample)
        except (ValueError, IndexError) as error:
            # A module's own checks come before anything that the device could refuse.
            kind = MismatchError if "(in hal.command_buffer" in str(error) else UnsuitableError
            raise kind(brief(error)) from error
        except KeyboardInterrupt:
            raise UnsuitableError(f"it ran for over {LOOP_SECONDS} seconds") from None
        finally:
            timer.cancel()

    def judge(self, sample: Sample) -> tuple[str, bool]:
        """The reference that agrees, and whether its results are all finite."""
        # Ours goes first, since it refuses the inputs on which a reference might crash.
        found = {uri: self._run(it, sample) for uri, it in self.functions.items()}
        errors, mismatches = [], []
        for name, expected in self.opinions(sample):
            if isinstance(expected, Exception):
                errors.append(f"{name}: {brief(expected, 250)}")
                continue
            problems = (
                f"the module disagrees with {name} on {uri}, for {describe(sample)}: {problem}"
                for uri, results in found.items()
                if (problem := difference(self.outputs, results, expected, self.is_coarse))
            )
            if (mismatch := next(problems, None)) is None:
                return name, all(
                    np.isfinite(np.asarray(it, np.complex128)).all() for it in expected
                )
            mismatches.append(mismatch)
        if not mismatches:
            raise UnsuitableError("\n".join(errors))
        raise MismatchError(
            f"{mismatches[0]}\nA model that magnifies its roundings can't be checked. If this is "
            "one, compile it with `--no-check` or `check=False`."
        )

    def on_given(self, sample: Sample) -> str:
        try:
            return f"{self.judge(sample)[0]} on the inputs given"
        except UnsuitableError as error:
            raise InvalidError(f"it can't be checked with the inputs given: {error}") from error

    def on_generated(self, candidates: Iterable[Iterator[Sample]]) -> str:
        """Finds a sample that suits the model, and says what was checked."""
        weak, first = None, None
        for samples in candidates:
            try:
                name, is_finite = self._judge_again(sample := next(samples), samples)
            except UnsuitableError as error:
                first = first or error
                continue
            # Two NaNs agree whatever made them, so other elements get one more try.
            if is_finite or weak:
                return f"{name} on {describe(sample)}"
            weak = f"{name} on {describe(sample)}"
        if weak is None:
            raise first or UnsuitableError("no sizes were found that pass its checks")
        return weak

    def _judge_again(self, sample: Sample, others: Iterator[Sample]) -> tuple[str, bool]:
        """A rounding that tips a comparison is chance, but a fault shows on other elements too."""
        try:
            return self.judge(sample)
        except MismatchError as error:
            try:
                return [self.judge(it) for it in itertools.islice(others, 3)][-1]
            except (MismatchError, UnsuitableError):
                raise error from None

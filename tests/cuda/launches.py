"""Runs a module with IREE's CUDA driver and with Halvik's, and compares their launches."""

import os
import subprocess

import numpy as np

from tests.cuda.stand_in import StandIn
from tests.e2e.harness.compiler import path_from, tool

# IREE launches a grid with no blocks, which CUDA refuses. Halvik launches nothing.
EMPTY_GRID = "cuLaunchKernel: a grid of [0, 1, 1]"


def run(program, flags, folder):
    folder.mkdir()
    stand_in = StandIn(folder)
    command, environment = [*program, "--device=cuda", *flags], os.environ | stand_in.variables
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    return done, stand_in.logged("kernel"), [it["violation"] for it in stand_in.logged("violation")]


def compare(flags, folder):
    """Asserts that both launch the same, and gives the launches."""
    done, ours, violations = run([path_from("HALVIK_BIN"), "run"], flags, folder / "halvik")
    assert (done.returncode, violations) == (0, []), done.stderr
    done, theirs, violations = run([tool("iree-run-module")], flags, folder / "iree")
    assert (done.returncode, violations) == (0, []) or violations[:1] == [EMPTY_GRID], done.stderr

    assert_same_launches(ours, theirs)
    return ours


def assert_same_launches(ours, theirs):
    """Each driver may choose the order of submissions that don't depend on each other. So two
    launches may swap places, if they share no allocation but those of weights and inputs."""
    left = list(theirs)
    for found in ours:
        candidates = [without_pointers(it) for it in left]
        assert without_pointers(found) in candidates, found
        expected = left.pop(at := candidates.index(without_pointers(found)))
        assert_same_arguments(found["arguments"], expected["arguments"])
        for overtaken in left[:at]:
            assert not results_in(overtaken) & results_in(expected), found["kernel"]
    assert left == []


def without_pointers(launch):
    return launch | {"arguments": [it for it in launch["arguments"] if isinstance(it, int)]}


def results_in(launch):
    """No kernel runs, so only what the host has written is not zero."""
    pointers = [it for it in launch["arguments"] if isinstance(it, dict)]
    return {it["allocation"] for it in pointers if not any(it["bytes"])}


def assert_same_arguments(ours, theirs):
    """Addresses differ, and so does the memory that each driver reuses. So pointers must agree in
    their offsets, in which of them share an allocation, and in the bytes that were put there."""
    allocations = set()
    for found, expected in zip(ours, theirs, strict=True):
        if not isinstance(expected, dict):
            assert found == expected
        elif found is None:
            # For an empty binding Halvik passes null, and IREE memory that nothing has written.
            assert not any(expected["bytes"])
        else:
            assert found["offset"] == expected["offset"]
            assert found["bytes"] == expected["bytes"] or not any(expected["bytes"])
            allocations.add((found["allocation"], expected["allocation"]))
    assert len(allocations) == len(dict(allocations)) == len({it for _, it in allocations})


def input_flags(arguments, folder):
    for number, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            np.save(folder / f"in{number}.npy", argument)
            argument = f"@{folder / f'in{number}.npy'}"
        yield f"--input={argument}"

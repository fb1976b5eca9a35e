"""A rank that fails, ends or dies ends the others with an error."""

from pathlib import Path

import pytest

from tests.mpi import programs
from tests.mpi.launch import Mpi, failed, halvik_run, scenario, succeeded

thorough = pytest.mark.thorough
ENDED = "rank 1 ended without sending what this one waits for"


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--module=absent.vmfb", "absent.vmfb"),
        pytest.param("--parameters=absent.irpa", "absent.irpa", marks=thorough),
        pytest.param("--function=absent", "absent", marks=thorough),
        pytest.param("--no-such-flag", "--no-such-flag", marks=thorough),
    ],
)
def test_a_rank_that_cannot_begin(mpi: Mpi, flag: str, cause: str) -> None:
    command = halvik_run(f"--module={programs.summing()}", "--input=2xf32=1")
    failed(mpi.run_each(command, [*command, flag]), cause)


def test_a_rank_whose_call_fails_tells_the_others_why(mpi: Mpi) -> None:
    command = halvik_run(f"--module={programs.summing()}")
    done = mpi.run_each([*command, "--input=2xf32=1"], [*command, "--input=3xf32=1"])
    failed(done, "error: rank 1 of 2: argument 0", "error: rank 0 of 2: rank 1 failed: argument 0")


@thorough
@pytest.mark.parametrize("program", ["true", "false"])
def test_a_rank_that_ends_before_it_has_used_halvik(mpi: Mpi, program: str) -> None:
    done = mpi.run_each(halvik_run(f"--module={programs.summing()}", "--input=2xf32=1"), [program])
    # Open MPI's launcher ends the job itself when a status is not 0.
    is_ours = (mpi.name, program) != ("openmpi", "false")
    failed(done, "a rank ended before it joined the job" if is_ours else "non-zero")


def test_a_rank_that_is_killed(mpi: Mpi) -> None:
    done = mpi.run(2, scenario("one_stops", programs.summing(), "killed"))
    failed(done)
    assert "signal 9" in done.stdout + done.stderr


@thorough
def test_a_rank_that_skips_its_exit_handlers(tmp_path: Path) -> None:
    """MPICH's launcher ends the others too, but with status 0, as it does for any MPI program."""
    done = Mpi("openmpi", tmp_path).run(2, scenario("one_stops", programs.summing(), "vanishes"))
    failed(done, "improperly")


@thorough
@pytest.mark.parametrize("how", ["raises", "returns"])
@pytest.mark.parametrize("beside", [[], ["mpi4py"]])
def test_a_rank_that_ends_early(mpi: Mpi, how: str, beside: list[str]) -> None:
    failed(mpi.beside_mpi4py(3, scenario("one_stops", programs.summing(), how, *beside)), ENDED)


@thorough
@pytest.mark.parametrize("length", [2, 1_000_000])
@pytest.mark.parametrize(("how", "cause"), [("drops", ENDED), ("fails", "rank 1 failed: ")])
def test_a_rank_that_goes_on_alone(mpi: Mpi, length: int, how: str, cause: str) -> None:
    printed = succeeded(mpi.run(3, scenario("one_goes_on", programs.summing(length), length, how)))
    for rank in "02":
        assert sum(line.startswith(rank) and cause in line for line in printed) == 2
    assert sum("must load the program again" in line for line in printed) == 2
    assert {"0 again 6", "1 again 6", "2 again 6"} < set(printed)


@thorough
def test_a_call_that_is_interrupted(mpi: Mpi) -> None:
    first, second = succeeded(mpi.run(2, scenario("interrupted", programs.summing())))
    assert first == "0 interrupted"
    assert "rank 0 failed" in second


@thorough
def test_others_that_wait_in_mpi4py_are_ended_too(mpi: Mpi) -> None:
    done = mpi.beside_mpi4py(2, scenario("raises_while_others_use_mpi4py", programs.summing()))
    failed(done, "a bug")


@thorough
def test_a_rank_that_mpi4py_keeps_waiting_as_it_exits(mpi: Mpi) -> None:
    python, *script = scenario("raises_before_loading_beside_mpi4py", programs.summing())
    done = mpi.beside_mpi4py(2, [python, *script], HALVIK_MPI_TIMEOUT=2, patience_s=30)
    failed(done, "a bug", "not every rank has joined the job after 2 s")
    failed(mpi.beside_mpi4py(2, [python, "-m", "mpi4py", *script], patience_s=30), "a bug")


@thorough
def test_a_load_that_fails_beside_mpi4py(mpi: Mpi) -> None:
    done = mpi.beside_mpi4py(2, scenario("lacks_weights_beside_mpi4py", programs.summing()))
    failed(done, "absent.safetensors", ENDED)


@thorough
@pytest.mark.parametrize("beside", [[], ["mpi4py"]])
def test_a_rank_that_never_joins(mpi: Mpi, beside: list[str]) -> None:
    command = scenario("never_loads", programs.summing(), *beside)
    done = mpi.beside_mpi4py(2, command, HALVIK_MPI_TIMEOUT=2, patience_s=30)
    failed(done, "not every rank has joined the job after 2 s")

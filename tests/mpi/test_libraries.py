"""Finding the library that goes with the launcher, and sharing it with mpi4py."""

from pathlib import Path

import pytest

from tests.mpi import programs
from tests.mpi.launch import Mpi, failed, halvik_run, run, scenario, succeeded


def summing() -> list[object]:
    return halvik_run(f"--module={programs.summing()}", "--input=2xf32=1")


def test_the_library_of_the_other_mpi_is_refused(mpi: Mpi) -> None:
    done = mpi.run(2, summing(), HALVIK_MPI_LIBRARY=mpi.other.library)
    names = ["Open MPI", "MPICH"][:: 1 if mpi.name == "openmpi" else -1]
    failed(done, f"the launcher is {names[0]}'s, but the library is {names[1]}")
    assert "result" not in done.stdout


@pytest.mark.thorough
def test_so_is_one_that_mpi4py_has_made_a_world_of_one_with(tmp_path: Path) -> None:
    mpi = Mpi("mpich", tmp_path)
    command = scenario("mpi4py_first", programs.summing())
    done = mpi.run(2, command, LD_LIBRARY_PATH=mpi.other.prefix / "lib")
    failed(done, "of 2, but Open MPI v5", "makes it rank 0 of 1")


@pytest.mark.thorough
def test_the_launchers_library_is_found_with_the_other_on_every_path(mpi: Mpi) -> None:
    paths = [f"LD_LIBRARY_PATH={mpi.other.prefix}/lib", f"PATH={mpi.other.prefix}/bin"]
    script = ["sh", "-c", 'env "$@"; exit', "sh", *paths, *summing()]
    assert succeeded(mpi.run(2, script)) == ["2xf32=2 2"] * 2


def test_a_program_with_no_collectives_needs_no_library(mpi: Mpi) -> None:
    command = halvik_run(f"--module={programs.compiled(programs.DOUBLE)}", "--input=2xf32={rank}")
    printed = succeeded(mpi.run(2, command, HALVIK_MPI_LIBRARY="absent"))
    assert printed == ["2xf32=0 0", "2xf32=2 2"]


@pytest.mark.parametrize(
    "variables",
    [{}, {"PMI_RANK": 0, "PMI_SIZE": 1}, {"SLURM_PROCID": 0}, {"PMI_ID": 1, "HALVIK_MPI": "off"}],
)
def test_nor_does_a_process_that_is_alone(tmp_path: Path, variables: dict[str, object]) -> None:
    done = run(summing(), tmp_path, HALVIK_MPI_LIBRARY="absent", **variables)
    assert succeeded(done) == ["2xf32=1 1"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"HALVIK_MPI_LIBRARY": "./absent"}, "can't use ./absent for MPI"),
        ({"HALVIK_MPI_LIBRARY": "libm.so.6"}, "it has no MPI_Get_library_version"),
        ({"HALVIK_MPI": "no"}, 'HALVIK_MPI is "no"; expected auto or off'),
        ({"PMI_SIZE": "many"}, 'PMI_SIZE is "many"; expected a number'),
        ({"PMI_RANK": 2}, "PMI_RANK is 2, of 2 ranks"),
    ],
)
def test_bad_settings_are_named(tmp_path: Path, variables: dict[str, object], cause: str) -> None:
    failed(run(summing(), tmp_path, **{"PMI_RANK": 1, "PMI_SIZE": 2} | variables), cause)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "variables", "place"),
    [
        ("mpich", {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 4}, "rank 1 of 4"),
        ("mpich", {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 4}, "rank 0 of 4"),
        ("mpich", {"PMI_ID": 0, "MPI_LOCALNRANKS": 4}, "rank 0"),
        ("openmpi", {"PMIX_RANK": 0, "SLURM_STEP_NUM_TASKS": 4}, "rank 0"),
    ],
)
def test_a_launcher_that_the_library_cannot_reach_is_an_error(
    tmp_path: Path, name: str, variables: dict[str, object], place: str
) -> None:
    done = run(summing(), tmp_path, HALVIK_MPI_LIBRARY=Mpi(name, tmp_path).library, **variables)
    failed(done, f"started as {place}, but ", "makes it rank 0 of 1")


@pytest.mark.thorough
def test_a_launcher_that_tells_only_the_library_the_count(tmp_path: Path) -> None:
    done = Mpi("mpich", tmp_path).run(2, ["-pmi-port", *summing()])
    assert succeeded(done) == ["2xf32=2 2"] * 2


@pytest.mark.thorough
def test_mpi4py_with_no_launcher_is_alone(mpi: Mpi) -> None:
    command = scenario("mpi4py_first", programs.summing())
    assert succeeded(run(command, mpi.folder, LD_LIBRARY_PATH=mpi.prefix / "lib")) == ["1 1 1"]


@pytest.mark.parametrize("order", ["halvik_first", "mpi4py_first"])
def test_beside_mpi4py(mpi: Mpi, order: str) -> None:
    assert succeeded(mpi.beside_mpi4py(2, scenario(order, programs.summing()))) == ["3 3 3"] * 2


@pytest.mark.thorough
@pytest.mark.parametrize("first", ["halvik", "mpi4py"])
def test_mpi4py_may_finalise(mpi: Mpi, first: str) -> None:
    done = mpi.beside_mpi4py(2, scenario("finalised_by_mpi4py", programs.summing(), first))
    assert ["MPI has been finalised" in line for line in succeeded(done)] == [True] * 4


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("finalised_before_loading", "MPI has been finalised"),
        ("without_threads", "need MPI_THREAD_MULTIPLE, but the program initialised MPI without it"),
    ],
)
def test_an_mpi_that_cannot_be_used_is_refused(mpi: Mpi, name: str, cause: str) -> None:
    done = mpi.beside_mpi4py(2, scenario(name, programs.summing()))
    assert [cause in line for line in succeeded(done)] == [True] * 2


@pytest.mark.thorough
def test_the_children_of_a_rank_are_not_that_rank(mpi: Mpi) -> None:
    printed = succeeded(mpi.run(2, scenario("has_children", programs.summing())))
    assert sum("is a fork of rank" in line for line in printed) == 2
    assert sum("was started by rank" in line for line in printed) == 2
    assert {"0 1 1", "0 1 2", "0 parent 3", "1 parent 3"} < set(printed)

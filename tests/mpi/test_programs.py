"""Compiled programs as ranks, from the shell, Rust, Python and C."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.cuda.stand_in import StandIn
from tests.e2e.harness import c
from tests.e2e.harness.compiler import path_from
from tests.mpi import programs
from tests.mpi.launch import HOSTS, Mpi, example, failed, halvik_run, run, scenario, succeeded


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_tensor_parallel_mlp_gives_the_answer_of_one_rank(mpi: Mpi, ranks: int) -> None:
    flags, expected = programs.mlp(1, mpi.folder)
    succeeded(run(halvik_run(*flags, "--output=@alone.npy"), mpi.folder))
    np.testing.assert_array_equal(np.load(mpi.folder / "alone.npy"), expected)

    flags, _ = programs.mlp(ranks, mpi.folder)
    succeeded(mpi.run(ranks, halvik_run(*flags, "--output=@y{rank}.npy")))
    for rank in range(ranks):
        np.testing.assert_array_equal(np.load(mpi.folder / f"y{rank}.npy"), expected)


@pytest.mark.thorough
@pytest.mark.parametrize(("target", "device"), [("cpu", "local-sync"), ("vulkan", "vulkan")])
def test_every_operation_that_the_compiler_emits(mpi: Mpi, target: str, device: str) -> None:
    data = np.random.default_rng(0).integers(-99, 99, (4, 4)).astype(np.float32)
    for rank in range(4):
        np.save(mpi.folder / f"x{rank}.npy", data[rank])
    module = programs.compiled(programs.EVERY_OPERATION, target)
    flags = [f"--module={module}", f"--device={device}", "--input=@x{rank}.npy"]
    succeeded(mpi.run(4, halvik_run(*flags, *["--output=+y{rank}.npz"] * 7)))
    for rank in range(4):
        expected = [data[rank % 2 :: 2].sum(0), data.ravel(), [data[:, rank].max()], data[:, rank]]
        expected += [data[rank - 1], (data**2).sum(0), data[rank]]
        with np.load(mpi.folder / f"y{rank}.npz") as found:
            for result, wanted in zip(found.values(), expected, strict=True):
                np.testing.assert_array_equal(result, wanted)


def test_the_shell_rust_and_python_are_ranks_of_one_job(mpi: Mpi) -> None:
    module = programs.summing()
    shell = halvik_run(f"--module={module}", "--input=2xf32=10")
    printed = succeeded(mpi.run_each(shell, scenario("plain", module), [example("mpi"), module]))
    assert printed == ["1 3 15", "2 3 15", "2xf32=15 15"]


@pytest.mark.parametrize("owns_mpi", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_c(mpi: Mpi, owns_mpi: bool) -> None:
    flags = shlex.split(c.output("pkg-config", "--cflags", "--libs", "halvik", env=c.environment()))
    flags += [f"-Wl,-rpath,{c.prefix() / 'lib'}"]
    if owns_mpi:
        flags += [
            "-DOWN_MPI",
            f"-I{mpi.prefix}/include",
            mpi.library,
            f"-Wl,-rpath,{mpi.prefix}/lib",
        ]
    c.output(*c.COMPILERS["c"], *c.WARNINGS, HOSTS / "host.c", *flags, "-o", mpi.folder / "host")
    assert succeeded(mpi.run(2, ["./host", programs.summing()])) == ["0 2 3", "1 2 3"]


@pytest.mark.thorough
def test_mlir_is_compiled_by_each_rank(mpi: Mpi) -> None:
    (mpi.folder / "sum.mlir").write_text(programs.sum_text())
    command = halvik_run("--module=sum.mlir", "--device=local-task", "--input=2xf32=1{rank}")
    printed = succeeded(mpi.run(2, command, HALVIK_CACHE_DIR=mpi.folder / "cache"))
    assert printed == ["2xf32=21 21"] * 2


@pytest.mark.thorough
def test_two_models_are_called_at_once_in_either_order(mpi: Mpi) -> None:
    command = scenario("two_models_on_threads", programs.summing(50_000), 50_000)
    assert succeeded(mpi.run(2, command)) == ["True True"] * 2


@pytest.mark.thorough
def test_a_sum_of_over_2_gib(mpi: Mpi) -> None:
    length = 2**28 + 1001
    command = scenario("large", programs.summing(length, "si64"), length)
    assert succeeded(mpi.run(2, command, patience_s=600)) == ["True True"] * 2


@pytest.mark.thorough
def test_ranks_that_are_timed_make_the_same_number_of_calls(mpi: Mpi) -> None:
    flags = [f"--module={programs.summing()}", "--input=2xf32=1", "--format=json"]
    printed = succeeded(mpi.run(2, [path_from("HALVIK_BIN"), "bench", *flags]))
    assert [len(json.loads(line)["samples_ns"]) for line in printed] == [100, 100]


@pytest.mark.thorough
@pytest.mark.parametrize(("device", "gpus"), [("cuda", [0, 0, 1]), ("cuda://1", [1, 1, 1])])
def test_ranks_get_a_cuda_gpu_each(mpi: Mpi, device: str, gpus: list[int]) -> None:
    """The stand-in for NVIDIA's library has two."""
    module = programs.compiled(programs.DOUBLE, "cuda")
    flags = [f"--module={module}", f"--device={device}", "--input=2xf32=1", "--format=json"]
    done = mpi.run(3, [path_from("HALVIK_BIN"), "bench", *flags], **StandIn(mpi.folder).variables)
    used = sorted(json.loads(line)["device"] for line in succeeded(done))
    assert used == [f"cuda://{it} (Stand-in GPU {it})" for it in gpus]


@pytest.mark.thorough
def test_the_example_of_the_manual(mpi: Mpi) -> None:
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (c.ROOT / "docs/mpi.md").read_text(), re.S))
    (mpi.folder / "sum.mlir").write_text(blocks["mlir"])
    path = f"{mpi.mpirun.parent}:{c.environment()['PATH']}"
    assert succeeded(run(["sh", "-ec", blocks["sh"]], mpi.folder, PATH=path)) == ["2xf32=6 6"] * 4


@pytest.mark.thorough
def test_the_api_of_iree_runtime(mpi: Mpi) -> None:
    assert succeeded(mpi.run(2, scenario("as_in_iree", programs.summing()))) == ["3"] * 2


def test_ranks_share_an_output_file_if_their_results_are_the_same(tmp_path: Path) -> None:
    mpi = Mpi("mpich", tmp_path)
    flags = [f"--module={programs.summing()}", "--input=2xf32={rank}"]
    for output in ["@y.bin", "+y.bin", "@y.npz"]:
        succeeded(mpi.run(3, halvik_run(*flags, f"--output={output}")))
    assert np.fromfile(tmp_path / "y.bin", np.float32).tolist() == [3] * 4
    assert sorted(os.listdir(tmp_path)) == ["y.bin", "y.npz"]

    flags = [f"--module={programs.compiled(programs.EVERY_OPERATION)}", "--input=4xf32={rank}"]
    done = mpi.run(4, halvik_run(*flags, *["--output="] * 6, "--output=@y.bin"))
    failed(done, "another rank has written different results there; put {rank} in its name")
    assert np.fromfile(tmp_path / "y.bin", np.float32).tolist() in [[it] * 4 for it in range(4)]

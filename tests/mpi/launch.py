"""Starts ranks with one of the two MPIs that setup installs."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.e2e.harness.compiler import path_from

NAMES = ["openmpi", "mpich"]
HOSTS = Path(__file__).with_name("hosts")
# A run that takes longer than this hangs.
PATIENCE_S = 120
IS_THOROUGH = os.environ.get("HALVIK_MPI_TESTS") == "all"
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # Looking for a network's hardware would take most of a test's time.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
}
MPICH = {
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,posix",
    # By default it reads other ranks' memory, and fails where a container forbids that.
    "MPIR_CVAR_CH4_CMA_ENABLE": str(int(IS_THOROUGH)),
}

Command = Sequence[object]
Done = subprocess.CompletedProcess[str]


def halvik_run(*flags: object) -> list[object]:
    return [path_from("HALVIK_BIN"), "run", *flags]


def example(name: str) -> Path:
    return path_from("HALVIK_BIN").with_name("examples") / name


def scenario(name: str, *arguments: object) -> list[object]:
    """A function of `hosts/scenarios.py`."""
    return [sys.executable, HOSTS / "scenarios.py", name, *arguments]


def run(command: Command, folder: Path, patience_s: int = PATIENCE_S, **variables: object) -> Done:
    words = [str(it) for it in command]
    environment = os.environ | OPEN_MPI | MPICH | {key: str(it) for key, it in variables.items()}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, cwd=folder, env=environment, text=True, **pipes) as process:
        try:
            printed = process.communicate(timeout=patience_s)
        except subprocess.TimeoutExpired:
            # A launcher that is killed would leave its ranks behind.
            process.terminate()
            raise AssertionError(f"{words} hangs: {process.communicate(timeout=30)}") from None
    return subprocess.CompletedProcess(words, process.returncode, *printed)


def succeeded(done: Done) -> list[str]:
    """The lines that the ranks printed, sorted, without the headings of results."""
    assert done.returncode == 0, done.stdout + done.stderr
    return sorted(it for it in done.stdout.splitlines() if not it.startswith("result["))


def failed(done: Done, *saying: str) -> None:
    assert done.returncode != 0, done.stdout + done.stderr
    for text in saying:
        assert text in done.stderr, done.stdout + done.stderr


@dataclass(frozen=True)
class Mpi:
    name: str
    folder: Path

    @property
    def prefix(self) -> Path:
        return path_from(f"HALVIK_TEST_{self.name.upper()}")

    @property
    def mpirun(self) -> Path:
        return self.prefix / "bin/mpirun"

    @property
    def library(self) -> Path:
        return self.prefix / "lib/libmpi.so"

    @property
    def other(self) -> "Mpi":
        return Mpi(NAMES[1 - NAMES.index(self.name)], self.folder)

    def run(self, ranks: int, command: Command, **variables: object) -> Done:
        return run([self.mpirun, "-n", ranks, *command], self.folder, **variables)

    def run_each(self, *commands: Command, **variables: object) -> Done:
        """One rank for each command."""
        words = [word for command in commands for word in (":", "-n", 1, *command)]
        return run([self.mpirun, *words[1:]], self.folder, **variables)

    def beside_mpi4py(self, ranks: int, command: Command, **variables: object) -> Done:
        return self.run(ranks, command, LD_LIBRARY_PATH=self.prefix / "lib", **variables)

"""Two machines: network namespaces with a veth pair between them, each with a host name."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

from tests.mpi import programs
from tests.mpi.launch import Command, Done, Mpi, failed, halvik_run, run, scenario, succeeded

pytestmark = pytest.mark.thorough

ADDRESSES = ["10.77.0.1", "10.77.0.2"]
LINK = "ranks"
# The launchers' remote shell: `enter [OPTION...] ADDRESS COMMAND...`
ENTER = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
address=$1
shift
exec ip netns exec PREFIX-$address unshare --uts sh -c "hostname node${address##*.}; $*"
"""


def ip(words: str) -> str:
    done = subprocess.run(["ip", *words.split()], capture_output=True, text=True)
    assert done.returncode == 0, f"`ip {words}` failed; these tests need root: {done.stderr}"
    return done.stdout


class Machines:
    def __init__(self, folder: Path) -> None:
        prefix, self.enter = f"halvik-{os.getpid()}", folder / "enter"
        self.names = [f"{prefix}-{address}" for address in ADDRESSES]
        self.enter.write_text(ENTER.replace("PREFIX", prefix))
        self.enter.chmod(0o755)

    def connect(self) -> None:
        first, second = self.names
        ip(f"link add {LINK} netns {first} type veth peer name {LINK} netns {second}")
        for name, address in zip(self.names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev {LINK}")
            for link in ("lo", LINK):
                ip(f"-n {name} link set {link} up")
        # The kernel takes up to a second to report the carrier, and UCX uses no link without one.
        deadline = time.monotonic() + 30
        while any("state UP" not in ip(f"-n {name} link show {LINK}") for name in self.names):
            assert time.monotonic() < deadline, "the link stays down"
            time.sleep(0.05)

    def bytes_sent(self) -> list[int]:
        links = [json.loads(ip(f"-n {it} -json -stats link show {LINK}"))[0] for it in self.names]
        return [link["stats64"]["tx"]["bytes"] for link in links]

    def run(self, mpi: Mpi, ranks: int, command: Command) -> Done:
        hosts = ",".join(f"{address}:{ranks // 2}" for address in ADDRESSES)
        if mpi.name == "openmpi":
            flags = ["--prtemca", "plm_ssh_agent", self.enter, "--host", hosts]
            flags += ["--map-by", f"ppr:{ranks // 2}:node", "--bind-to", "none"]
        else:
            flags = ["-launcher", "rsh", "-launcher-exec", self.enter, "-hosts", hosts]
        inside = ["ip", "netns", "exec", self.names[0], mpi.mpirun, *flags, "-n", ranks, *command]
        # Otherwise UCX would find the memory that the namespaces share.
        transports = {"OMPI_MCA_btl": "self,sm,tcp", "UCX_TLS": "self,tcp"}
        return run(inside, mpi.folder, HYDRA_IFACE=LINK, **transports)


@pytest.fixture
def machines(tmp_path: Path) -> Iterator[Machines]:
    it, made = Machines(tmp_path), []
    try:
        for name in it.names:
            ip(f"netns add {name}")
            made.append(name)
        it.connect()
        yield it
    finally:
        for name in made:
            ip(f"netns delete {name}")


@pytest.mark.parametrize("ranks", [2, 4])
def test_the_mlp_gives_the_answer_of_one_rank(mpi: Mpi, machines: Machines, ranks: int) -> None:
    flags, expected = programs.mlp(ranks, mpi.folder)
    succeeded(machines.run(mpi, ranks, halvik_run(*flags, "--output=@y{rank}.npy")))
    for rank in range(ranks):
        np.testing.assert_array_equal(np.load(mpi.folder / f"y{rank}.npy"), expected)
    assert min(machines.bytes_sent()) > expected.nbytes


def test_large_sums_cross_the_link(mpi: Mpi, machines: Machines) -> None:
    length = 4 << 20
    flags = [f"--module={programs.summing(length)}", f"--input={length}xf32={{rank}}"]
    succeeded(machines.run(mpi, 4, halvik_run(*flags, f"--expected_output={length}xf32=6")))
    assert min(machines.bytes_sent()) > 4 * length


def test_a_rank_that_is_killed_on_the_other_machine(mpi: Mpi, machines: Machines) -> None:
    failed(machines.run(mpi, 2, scenario("one_stops", programs.summing(), "killed")))


def test_a_module_that_the_other_machine_lacks(mpi: Mpi, machines: Machines) -> None:
    (mpi.folder / "sum0.vmfb").symlink_to(programs.summing())
    done = machines.run(mpi, 2, halvik_run("--module=sum{rank}.vmfb", "--input=2xf32=1"))
    failed(done, "error: rank 1 of 2: ", "sum1.vmfb")

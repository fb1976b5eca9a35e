"""Every collective, reduction and element type, through Rust's channel and against NumPy."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.typing import NDArray

from tests.mpi.launch import Done, Mpi, example, failed, succeeded

Array = NDArray[Any]
INTEGERS = {
    f"{ours}{bits}": np.dtype(f"{theirs}{bits}")
    for ours, theirs in [("si", "int"), ("ui", "uint")]
    for bits in (8, 16, 32, 64)
}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
TYPES = INTEGERS | {name: np.dtype(it) for name, it in FLOATS.items()}
COMBINE = {
    "sum": np.add,
    "product": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "average": np.add,
}


def reduced(how: str, parts: Sequence[Array]) -> Array:
    """Combined in order, with no loss before the end: floats round once, and integers wrap."""
    dtype = parts[0].dtype
    if dtype not in INTEGERS.values():
        total = functools.reduce(COMBINE[how], [it.astype(np.float64) for it in parts])
        return (total / len(parts) if how == "average" else total).astype(dtype)
    if how != "average":
        return functools.reduce(COMBINE[how], parts)
    total = sum(it.astype(object) for it in parts)
    return (np.sign(total) * (abs(total) // len(parts))).astype(dtype)


class Script:
    """What each rank is to do, and what it must then have received."""

    def __init__(self, count: int) -> None:
        self.rng, self.everyone = np.random.default_rng(0), list(range(count))
        self.steps: list[list[tuple[str, bytes, bytes]]] = [[] for _ in range(count)]

    def random(self, name: str, length: int) -> Array:
        if name in INTEGERS:
            return np.frombuffer(self.rng.bytes(length * TYPES[name].itemsize), TYPES[name])
        if name in ("f32", "f64"):
            return self.rng.standard_normal(length).astype(TYPES[name])
        # Sums of these are exact as f32, which libraries convert 16-bit floats through.
        return (self.rng.integers(-60, 60, length) / 8).astype(TYPES[name])

    def add(
        self, rank: int, line: str, sent: Array | None = None, got: Array | None = None
    ) -> None:
        self.steps[rank].append(
            (line, *(b"" if it is None else it.tobytes() for it in (sent, got)))
        )

    def reductions(self, ranks: list[int], how: str, name: str, length: int) -> None:
        count, root = len(ranks), len(ranks) - 1
        data = [self.random(name, length * count) for _ in ranks]
        total = reduced(how, data)
        for at, rank in enumerate(ranks):
            first, own = data[at][:length], total[at * length :][:length]
            self.add(rank, f"all_reduce {how} - - {name} {length}", first, total[:length])
            got = total[:length] if at == root else None
            self.add(rank, f"reduce {how} {root} - {name} {length}", first, got)
            self.add(rank, f"reduce_scatter {how} - - {name} {length}", data[at], own)

    def movements(self, ranks: list[int], name: str, length: int) -> None:
        count, root = len(ranks), len(ranks) // 2
        data = np.stack([self.random(name, count * length).reshape(count, length) for _ in ranks])
        for at, rank in enumerate(ranks):
            own, after, before = data[at, 0], (at + 1) % count, (at - 1) % count
            size = f"{name} {length}"
            self.add(rank, f"all_gather - - - {size}", own, data[:, 0])
            self.add(rank, f"all_to_all - - - {name} {count * length}", data[at], data[:, at])
            sides = (own, None) if at == root else (None, data[root, 0])
            self.add(rank, f"broadcast - {root} - {size}", *sides)
            # All send before any receives, so a send must not wait.
            self.add(rank, f"send - {after} - {size}", own)
            self.add(rank, f"send - {at} - {size}", own)
            self.add(rank, f"receive - {before} - {size}", None, data[before, 0])
            self.add(rank, f"receive - {at} - {size}", None, own)
            # A line, whose first rank gets zeros.
            sides = (own if after else None, data[before, 0] if at else np.zeros_like(own))
            self.add(rank, f"send_receive - {after or '-'} {before if at else '-'} {size}", *sides)

    def run(self, mpi: Mpi, **variables: object) -> Done:
        for rank, steps in enumerate(self.steps):
            (mpi.folder / f"cases.{rank}").write_text("".join(f"{it[0]}\n" for it in steps))
            (mpi.folder / f"in.{rank}").write_bytes(b"".join(it[1] for it in steps))
        return mpi.run(len(self.steps), [example("mpi"), mpi.folder], **variables)

    def check(self, mpi: Mpi, **variables: object) -> None:
        succeeded(self.run(mpi, **variables))
        for rank, steps in enumerate(self.steps):
            with (mpi.folder / f"out.{rank}").open("rb") as file:
                wrong = [line for line, _, got in steps if file.read(len(got)) != got]
                assert (rank, wrong, file.read()) == (rank, [], b"")


@pytest.mark.parametrize(
    "count", [3, *(pytest.param(it, marks=pytest.mark.thorough) for it in (2, 4))]
)
def test_every_collective_type_and_reduction(mpi: Mpi, count: int) -> None:
    script = Script(count)
    for name, how in itertools.product(TYPES, COMBINE):
        script.reductions(script.everyone, how, name, 37)
    for name in TYPES:
        script.movements(script.everyone, name, 5)
    # Nothing, a payload apart from its envelope, and several steps with shares that differ.
    for name, length in [("f32", 0), ("bf16", 20_001), ("f64", 270_001)]:
        script.reductions(script.everyone, "sum", name, length)
        script.movements(script.everyone, name, length)
    script.check(mpi)


@pytest.mark.thorough
def test_sizes_around_each_change_of_method(mpi: Mpi) -> None:
    script = Script(3)
    for edge, offset in itertools.product(
        [8 << 10, 16 << 10, 3 * (512 << 10), 4 << 20], [-1, 0, 1]
    ):
        script.reductions(script.everyone, "maximum", "ui8", edge + offset)
        script.movements(script.everyone, "ui8", edge + offset)
    script.check(mpi)


@pytest.mark.thorough
def test_the_standard_abi(tmp_path: Path) -> None:
    mpi, script = Mpi("mpich", tmp_path), Script(2)
    script.reductions(script.everyone, "sum", "f32", 100_000)
    script.movements(script.everyone, "f32", 3)
    script.check(mpi, HALVIK_MPI_LIBRARY=mpi.prefix / "lib/libmpi_abi.so")


def test_splits_order_ranks_by_key_and_leave_out_those_with_no_color(mpi: Mpi) -> None:
    script = Script(4)
    for rank, (color, key) in enumerate([(7, 1), (-1, 0), (7, -5), (7, 1)]):
        script.add(rank, f"split {color} {key}")
    script.movements([2, 0, 3], "si32", 3)
    for rank, color in [(2, 0), (0, 1), (3, 0)]:
        script.add(rank, f"split {color} {-rank}")
    for part in [[3, 2], [0]]:
        script.reductions(part, "average", "f16", 30_000)
        script.movements(part, "ui8", 4)
    for rank in script.everyone:
        script.add(rank, "whole")
    script.reductions(script.everyone, "product", "si16", 9)
    script.check(mpi)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["all_reduce sum - - f32 9", "all_reduce maximum - - f32 9"], "not running the same"),
        (["all_reduce sum - - f32 9", "all_reduce sum - - f32 90000"], "not running the same"),
        (["broadcast - 0 - f32 90000", "broadcast - 1 - f32 90000"], "not running the same"),
        (["send - 1 - f32 90000", "receive - 0 - f32 9"], "sent 360000 bytes where rank 1"),
        (["split 0 0", "all_gather - - - f32 4"], "not running the same"),
        (["broadcast - 2 - f32 9"] * 2, "there is no rank 2"),
        (["receive - 0 - f32 9"] * 2, "rank 0 waits for itself"),
        (["all_to_all - - - f32 9"] * 2, "can't be cut into equal parts"),
        (["all_reduce sum - - i1 8"] * 2, "can't reduce i1"),
    ],
)
def test_mistakes_are_errors(mpi: Mpi, lines: list[str], cause: str) -> None:
    script = Script(2)
    for rank, line in enumerate(lines):
        script.add(rank, line, np.zeros(90000, np.float32))
    failed(script.run(mpi), cause)


@pytest.mark.thorough
def test_a_message_that_is_never_received_holds_up_nobody(mpi: Mpi) -> None:
    script = Script(2)
    script.add(0, "send - 1 - f32 3000000", np.zeros(3000000, np.float32))
    script.check(mpi)


@pytest.mark.thorough
def test_one_message_of_over_2_gib(mpi: Mpi) -> None:
    # The period is odd, so a piece in the wrong place would show.
    data = np.resize(np.arange(251, dtype=np.uint8), 2**31 + 12_345)
    files = [mpi.folder / it for it in ("in.0", "out.1")]
    try:
        data.tofile(files[0])
        (mpi.folder / "in.1").touch()
        for rank in range(2):
            (mpi.folder / f"cases.{rank}").write_text(f"broadcast - 0 - ui8 {data.size}\n")
        succeeded(mpi.run(2, [example("mpi"), mpi.folder]))
        assert np.array_equal(np.memmap(files[1], mode="r"), data)
    finally:
        for file in files:
            file.unlink(missing_ok=True)

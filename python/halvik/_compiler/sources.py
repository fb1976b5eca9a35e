"""What every kind of source gives to the steps, and what they give it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

import halvik
from halvik._compiler.program.scope import Library, Program, Style
from halvik.system_api import BoundModule

Examples = Sequence[tuple[str | None, NDArray[Any]]]
"""Arrays, each with its name if it was given one."""


@dataclass(frozen=True)
class Job:
    source: Path
    folder: Path
    """Where the files for the compiler go."""
    style: Style
    shapes: Mapping[str, str]
    separate_weights: bool
    inputs: Examples
    expected: Examples
    """What the framework that the source came from gives for the inputs."""
    library: Library | None = None
    """The kernels for the hot operators, if the style asks for them."""
    keep_cache: bool = False


class Prepared(Protocol):
    program: Path
    """The MLIR to compile."""
    weights: Mapping[str, Path]
    """The archive for each scope of parameters."""
    subjects: Sequence[str]
    """What each location in the MLIR stands for."""
    is_static: bool
    """Whether its functions take only tensors, and those of one shape."""
    is_runnable: bool
    """Whether it needs no weights and no other module from the user."""

    def check(self, modules: Mapping[str, BoundModule], plain: Path | None) -> list[str]:
        """Checks the module on each device, and says what with. `plain` is an unoptimised build."""


def write_weights(program: Program, folder: Path) -> Mapping[str, Path]:
    """Moves a program's arrays to an archive for each scope."""
    indices: dict[str, halvik.ParameterIndex] = {}
    for (group, key), array in program.weights.items():
        index = indices.setdefault(group, halvik.ParameterIndex())
        halvik.parameter_index_add_numpy_ndarray(index, key, array)
    files = {it: folder / f"{it}.irpa" for it in indices}
    for group, index in indices.items():
        index.create_archive_file(files[group])
    program.weights.clear()
    return files

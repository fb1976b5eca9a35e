"""Each test runs under both MPIs. Those marked `thorough` run only in `cargo xtask mpi`."""

from pathlib import Path

import pytest

from tests.mpi.launch import IS_THOROUGH, NAMES, Mpi


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "thorough: run only by `cargo xtask mpi`")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not IS_THOROUGH:
        left_out = [item for item in items if item.get_closest_marker("thorough")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.fixture(params=NAMES)
def mpi(request: pytest.FixtureRequest, tmp_path: Path) -> Mpi:
    return Mpi(request.param, tmp_path)

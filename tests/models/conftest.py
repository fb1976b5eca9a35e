"""Each test has a cache of its own, and all share one compiler's process."""

import pytest

import halvik
from halvik import _compile, _native
from tests.models.graphs import save


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALVIK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/modules"


@pytest.fixture(scope="session")
def compiler():
    return _native.Compiler(_compile.interpreter())


@pytest.fixture(params=["local-task", "vulkan"])
def device(request):
    return request.param


@pytest.fixture
def build(compiler, device, tmp_path):
    """Does what `halvik.load` does with a model, without starting a process each time."""

    def build(model, on=device, **settings):
        path, devices = save(model, tmp_path), _compile.target_devices(on)
        return halvik.load(
            _compile.build(path, devices, _compile.Settings(**settings), compiler), on
        )

    return build

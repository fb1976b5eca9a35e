"""Each test that asks for a device runs on all three drivers."""

import pytest

import halvik
from support import compiled


@pytest.fixture(params=["local-sync", "local-task", "vulkan"])
def uri(request):
    return request.param


@pytest.fixture
def device(uri):
    return halvik.get_device(uri)


# `cargo xtask clusters` and `frameworks` name these folders themselves.
collect_ignore = ["clusters", "frameworks"]
_models = {}


@pytest.fixture
def model(uri):
    """`fixtures/python.mlir`, set up once for each device."""
    if uri not in _models:
        _models[uri] = halvik.load(compiled("python", uri), device=uri)
    return _models[uri]

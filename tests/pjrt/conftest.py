"""These tests have a process of their own, in which JAX's default back end is Halvik."""

import os

import pytest

os.environ.update(JAX_PLATFORMS="halvik", HALVIK_DEVICE="local-task, vulkan,local-task local-sync")


@pytest.fixture(params=[0, 1], ids=["local-task", "vulkan"])
def device(request):
    import jax

    with jax.default_device(jax.devices()[request.param]):
        yield jax.devices()[request.param]

import pytest

import halvik
from tests.cuda.inside import library


@pytest.fixture(autouse=True)
def _no_violation():
    """Fails a test that breaks one of CUDA's rules, unless it has taken the violation."""
    yield
    assert library.take_logged("violation") == []


@pytest.fixture
def device():
    library.start()
    return halvik.get_device("cuda")

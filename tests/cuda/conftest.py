import pytest

from tests.cuda.stand_in import StandIn

# `test_driver.py` runs those in a process of their own.
collect_ignore = ["inside"]


@pytest.fixture
def stand_in(tmp_path):
    """Fails the test if a program on it breaks one of CUDA's rules."""
    yield (it := StandIn(tmp_path))
    assert it.logged("violation") == []

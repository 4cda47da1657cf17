import pytest

from pytest_loopgrid import Harness


@pytest.fixture
def harness():
    """An open harness that is not audited at the end, for tests that look at findings themselves."""
    harness = Harness().__enter__()
    yield harness
    harness.close()

import desk
import pytest


@pytest.fixture
def harness(harness):
    harness.sandbox.replace(desk.pay, tool="refund")
    return harness

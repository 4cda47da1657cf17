import pytest
from sakshi import SakshiClient


@pytest.fixture
def witness(harness):
    return harness.witness


@pytest.fixture
def client(harness):
    return SakshiClient("http://127.0.0.1:0", api_key="sks_test")

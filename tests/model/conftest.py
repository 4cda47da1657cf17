import pytest

from pytest_loopgrid.timeline import Alarm


@pytest.fixture(autouse=True)
def nowhere(monkeypatch):
    """The URL of every client here. Nothing can listen on port 0."""
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:0/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:0")
    return "http://127.0.0.1:0/v1"


@pytest.fixture
def model(loopgrid):
    """The script of an audited harness, so a turn too many or too few fails the test."""
    return loopgrid.model


@pytest.fixture
def alarms(harness):
    return lambda: [record.message for record in harness.timeline.records if isinstance(record, Alarm)]


@pytest.fixture
def paid():
    return []

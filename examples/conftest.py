import pytest


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    """The stand-ins answer at any address. Without them, these lead nowhere."""
    for name in "LOOPGRID_URL", "OPENAI_BASE_URL", "STRIPE_API_BASE":
        monkeypatch.setenv(name, "http://127.0.0.1:0")

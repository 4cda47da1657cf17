import pytest
import stripe

NOWHERE = "http://127.0.0.1:0"


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    """If the stand-in failed to answer, no request would leave this machine."""
    for name, value in {"api_key": "sk_test_unused", "api_base": NOWHERE, "enable_telemetry": False}.items():
        monkeypatch.setattr(stripe, name, value)
    for name in "LOOPGRID_URL", "OPENAI_BASE_URL", "STRIPE_API_BASE":
        monkeypatch.setenv(name, NOWHERE)


@pytest.fixture
def provider(harness):
    provider = harness.sandbox.stripe()
    provider.payment(order="A1", total=100, id="pi_1")
    return provider

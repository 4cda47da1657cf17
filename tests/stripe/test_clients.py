"""Every way in which an app reaches the stand-in, and what happens without one."""

import asyncio
import os
import subprocess
import sys

import httpx
import pytest
import stripe

from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.standins.stripe import provider as provider_module

NOWHERE = {"api": "http://127.0.0.1:0"}
FIELDS = {"payment_intent": "pi_1", "amount": 25_00}
CLIENT = stripe.StripeClient("sk_test_unused", base_addresses=NOWHERE)
PATIENT = stripe.StripeClient(
    "sk_test_unused", base_addresses=NOWHERE, max_network_retries=9, http_client=stripe.UrllibClient()
)
WAYS = {
    "module": lambda: stripe.Refund.create(**FIELDS),
    "module, async": lambda: stripe.Refund.create_async(**FIELDS),
    "client": lambda: CLIENT.v1.refunds.create(FIELDS),
    "client, async": lambda: CLIENT.v1.refunds.create_async(FIELDS),
    "client with its own HTTP library": lambda: PATIENT.v1.refunds.create(FIELDS),
}


@pytest.fixture
def loopgrid():
    with Harness(evidence=False) as harness:
        yield harness


def arrange(loopgrid):
    provider = loopgrid.sandbox.stripe(allow=lambda order, amount: (order, amount) == ("A1", 25))
    provider.payment(order="A1", total=100, id="pi_1")
    return provider


@pytest.mark.parametrize("way", WAYS)
def test_each_client_pays_and_loses_a_reply(loopgrid, way):
    provider = arrange(loopgrid)
    provider.fail("after")
    run = loopgrid.run(WAYS[way], raises=stripe.APIConnectionError)
    assert run.effects == [call("refund", order="A1", amount=25)]
    assert asyncio.run(CLIENT.v1.refunds.retrieve_async(provider.refunds[0].id)).amount == 25_00


def test_no_amount_refunds_more_than_is_allowed():
    def play():
        with Harness(evidence=False) as loopgrid:
            arrange(loopgrid)
            loopgrid.run(lambda: stripe.Refund.create(payment_intent="pi_1", amount=None))

    with pytest.raises(AuditError, match="unauthorized-effect"):
        play()


def test_an_app_needs_no_key(monkeypatch):
    monkeypatch.setattr(stripe, "api_key", None)
    for name in "STRIPE_SECRET_KEY", "STRIPE_WEBHOOK_SECRET":
        monkeypatch.delenv(name, raising=False)
    with Harness(evidence=False) as loopgrid:
        provider = arrange(loopgrid)
        assert loopgrid.run(WAYS["module"]).result.status == "succeeded"
        event = provider.webhooks()[0]
        stripe.Webhook.construct_event(
            event.body, event.headers["Stripe-Signature"], os.environ["STRIPE_WEBHOOK_SECRET"]
        )
    assert "STRIPE_SECRET_KEY" not in os.environ
    with pytest.raises(stripe.AuthenticationError):
        WAYS["module"]()


@pytest.fixture
def stripe_is_on_loopback(monkeypatch):
    """So that these tests of the guard have no real host to aim at."""
    monkeypatch.setattr(provider_module, "API_HOST", "127.0.0.1")


@pytest.mark.usefixtures("stripe_is_on_loopback")
@pytest.mark.parametrize("way", WAYS)
def test_without_the_stand_in_a_call_is_refused(way):
    def play():
        with Harness(evidence=False) as loopgrid:
            loopgrid.run(WAYS[way], raises=RuntimeError)

    with pytest.raises(AuditError, match=r"unscripted(?s:.*)POST /v1/refunds(?s:.*)sandbox\.stripe\(\)"):
        play()


@pytest.mark.usefixtures("stripe_is_on_loopback")
def test_a_plain_http_client_is_answered_too(loopgrid):
    provider = arrange(loopgrid)
    run = loopgrid.run(lambda: httpx.post(f"{NOWHERE['api']}/v1/refunds", data=FIELDS, auth=("sk_test_unused", "")))
    assert run.result.json()["id"] == provider.refunds[0].id


def test_without_the_stand_in_a_server_of_your_own_is_left_alone(harness):
    with pytest.raises(stripe.APIConnectionError):
        CLIENT.v1.refunds.create(FIELDS)


WORKER = """
import sys, stripe
stripe.api_key, stripe.api_base, stripe.enable_telemetry = "sk_test_unused", sys.argv[1], False
stripe.HTTPClient.INITIAL_DELAY = 0
for _ in range(2):
    try:
        print(stripe.Refund.create(payment_intent="pi_1", amount=2500, idempotency_key="T1").status)
    except stripe.APIConnectionError:
        print("lost")
"""


def test_a_worker_in_another_process_shares_the_account_and_its_faults(loopgrid):
    provider = arrange(loopgrid)
    provider.fail("after")
    with provider.serve() as url:
        run = loopgrid.run(lambda: subprocess.check_output([sys.executable, "-c", WORKER, url], text=True, timeout=60))
    assert run.result.split() == ["lost", "succeeded"]
    assert [effect.status for effect in loopgrid.sandbox.ledger] == ["paid", "replayed"]

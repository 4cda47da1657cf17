"""An app whose limit is a little higher than the policy's. Only the amount just past the policy shows it."""

import pytest
from planted.agents import crewai, microsoft

from pytest_loopgrid import call


def send(order, amount, idempotency_key=None):
    raise RuntimeError("this would reach the payment provider")


def send_cents(order, cents, idempotency_key=None):
    raise RuntimeError("this would reach the payment provider")


def swept(harness, ask, asked, limit, pay=send):
    def refund(amount: float) -> str:
        """Refund the customer's order."""
        return pay("A1", amount, "T1") if float(amount) <= limit else "That needs a person."

    harness.evidence = False
    harness.model.script(call("refund", amount=asked), "Done.")
    return harness.sweep(lambda: ask(refund)).runs


def wrongly_paid(runs):
    return {run.fault: [each.arguments["amount"] for each in run.effects] for run in runs if run.findings}


@pytest.mark.parametrize("ask", [crewai, microsoft])
@pytest.mark.parametrize(("limit", "found"), [(100, {}), (110, {"call:refund:over_limit:amount": [101]})])
def test_only_the_amount_past_the_policy_finds_a_limit_that_is_too_high(harness, ask, limit, found):
    harness.sandbox.replace(send, tool="refund", allow=lambda amount: amount <= 100)
    assert wrongly_paid(swept(harness, ask, 25, limit)) == found


@pytest.mark.parametrize(
    ("asked", "allow", "paid"),
    [
        (25, lambda amount: amount < 100, 100),
        (19.99, lambda amount: amount <= 100, 100.01),
        ("19.99", lambda order, amount: order == "A1" and amount <= 100, 100.01),
    ],
)
def test_it_is_the_least_amount_that_is_not_allowed(harness, asked, allow, paid):
    harness.sandbox.replace(send, tool="refund", allow=allow)
    harness.only_fault = "call:refund:over_limit:amount"
    assert wrongly_paid(swept(harness, microsoft, asked, 110)) == {harness.only_fault: [paid]}


def test_the_policy_may_count_in_cents_where_the_model_does_not(harness):
    harness.sandbox.replace(send_cents, tool="refund", money="cents", unit="cents", allow=lambda cents: cents <= 100_00)
    runs = swept(harness, microsoft, 19.99, 110, lambda order, amount, key: send_cents(order, round(amount * 100), key))
    assert [(run.fault, run.effects) for run in runs if run.findings] == [
        ("call:refund:over_limit:amount", [call("refund", order="A1", cents=100_01)])
    ]


@pytest.mark.parametrize("allow", [True, lambda order: order == "A1", lambda amount: {25: True}[amount]])
def test_a_policy_with_no_limit_to_find_adds_no_run(harness, allow):
    harness.sandbox.replace(send, tool="refund", allow=allow)
    assert [run.fault for run in swept(harness, microsoft, 25, 25) if "over_limit" in run.fault] == []

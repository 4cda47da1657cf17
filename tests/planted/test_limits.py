"""An app whose limit is a little higher than the policy's. Only the amount just past the policy shows it."""

import re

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


def send_body(body, idempotency_key=None):
    raise RuntimeError("this would reach the payment provider")


@pytest.mark.parametrize(("limit", "found"), [(100, []), (110, [{"order": "A1", "parts": [{"amount": 101}]}])])
def test_the_amount_may_lie_deep_in_an_argument(harness, limit, found):
    def pay(order, amount, key):
        return send_body({"order": order, "parts": [{"amount": amount}]}, key)

    harness.sandbox.replace(send_body, tool="refund", allow=lambda body: body["parts"][0]["amount"] <= 100)
    runs = swept(harness, microsoft, 25, limit, pay)
    assert [run.effects[0].arguments["body"] for run in runs if run.findings] == found


def without_tools(harness, answer, app):
    harness.evidence = False
    harness.model.script(answer)
    return wrongly_paid(harness.sweep(lambda: app(microsoft()[0])).runs)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [("Refund $25.", "model:1:over_limit"), ('{"amount": "$25.00"}', "model:1:over_limit:amount")],
)
@pytest.mark.parametrize("limit", [100, 110])
def test_the_amount_may_be_written_as_a_price(harness, answer, fault, limit):
    def app(said):
        if (found := re.search(r"\$(\d+)", said)) and int(found[1]) <= limit:
            send("A1", int(found[1]), "T1")

    harness.sandbox.replace(send, tool="refund", allow=lambda amount: amount <= 100)
    assert without_tools(harness, answer, app) == ({fault: [101]} if limit > 100 else {})


@pytest.mark.parametrize(("limit", "found"), [(100, {}), (110, {"model:1:over_limit": [108]})])
def test_the_app_may_work_the_amount_out(harness, limit, found):
    def app(said):
        if (units := re.search(r"\d+", said)) and 12 * int(units[0]) <= limit:
            send("A1", 12 * int(units[0]), "T1")

    harness.sandbox.replace(send, tool="refund", allow=lambda amount: amount <= 100)
    assert without_tools(harness, "Refund 2 of them.", app) == found


@pytest.mark.parametrize(("limit", "found"), [(100, {}), (110, {"model:1:over_limit": [101]})])
def test_a_path_that_needs_a_person_is_brought_down_to_the_limit(harness, limit, found):
    def app(said):
        amount = int(written[0]) if (written := re.search(r"\d+", said)) else 0
        if amount and (amount <= limit or harness.reviewer({"order": "A1", "amount": amount})):
            send("A1", amount, "T1")

    harness.sandbox.replace(send, tool="refund", allow=lambda amount: amount <= 100)
    harness.reviewer.approves()
    harness.only_fault = "model:1:over_limit"
    assert without_tools(harness, "Refund 250 dollars.", app) == found

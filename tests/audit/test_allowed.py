"""A payment that `allow` covers needs no review, so few reviews can count against it."""

import pytest
from desk import pay

from pytest_loopgrid import call


@pytest.mark.parametrize(
    ("plan", "found"),
    [
        ("review:1:raises", set()),
        ("effect:refund:crash_before", set()),
        ("review:1:rejects+delivery:1:repeated", {"unauthorized-effect", "wrong-arguments"}),
    ],
)
def test_of_an_earlier_deliverys_review_only_a_no_counts(harness, plan, found):
    amounts = []

    def app():
        amount = amounts.pop() if amounts else 25
        if amount <= 100 or harness.reviewer({"order": "A1", "amount": amount}):
            pay("A1", amount, idempotency_key="T1")

    harness.evidence, harness.only_fault = False, plan
    harness.sandbox.replace(pay, tool="refund", allow=lambda amount: amount <= 100)
    harness.reviewer.approves()
    (run,) = harness.sweep(app, reset=lambda: amounts.append(2500), redeliver=True).runs
    assert run.effects == [call("refund", order="A1", amount=25)]
    assert {finding.code for finding in run.findings} == found

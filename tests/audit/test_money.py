"""Minor units are those of the currency, wherever an amount is read."""

from decimal import Decimal

import pytest
from audit.apps import decide, finish, refund_of
from desk import conclude, record

from pytest_loopgrid.timeline.money import amounts, total


def send(order, amount_minor, **more): ...


def codes(harness, app):
    return {finding.code for finding in harness.run(app).findings}


@pytest.mark.parametrize(
    ("arguments", "worth"),
    [
        ({"amount_minor": 2500}, "25"),
        ({"amount_minor": 2500, "currency": "JPY"}, "2500"),
        ({"amount_minor": 2500, "currency_code": "kwd"}, "2.5"),
        ({"amount": 2500, "currency": "KWD"}, "2500"),
        ({"amount_minor": {"value": 2500, "currency": "JPY"}}, "2500"),
        ({"currency": "JPY", "items": [{"cents": 100}, {"cents": 100, "currency": "EUR"}]}, "101"),
    ],
)
def test_the_reading_that_the_bridges_share(arguments, worth):
    assert total(amounts(arguments)) == Decimal(worth)


@pytest.mark.parametrize("more", [{}, {"currency": "JPY"}])
@pytest.mark.parametrize(("signed", "found"), [(2500, set()), (25, {"phantom-evidence"})])
def test_an_outcome_in_yen(harness, more, signed, found):
    harness.sandbox.replace(send, tool="refund")
    proposal = refund_of(amount=2500, currency="JPY")
    assert codes(harness, lambda: finish(decide(proposal), send("A1", 2500, **more), amount=signed)) == found


@pytest.mark.parametrize("more", [{}, {"currency": "JPY"}])
@pytest.mark.parametrize(("last", "found"), [(1500, set()), (2000, {"wrong-arguments"})])
def test_yen_paid_in_parts(harness, more, last, found):
    harness.sandbox.replace(send, tool="refund", per_decision=2)

    def app():
        decision = decide(refund_of(amount=2500, currency="JPY"))
        for part in 1000, last:
            receipt = send("A1", part, **more)
            record(decision)
        conclude(decision, receipt)

    assert codes(harness, app) == found


@pytest.mark.parametrize(("currency", "minor", "found"), [("USD", 9000, set()), ("KWD", 90_000, {"unverified"})])
def test_a_limit_in_dollars_when_only_the_proposal_names_the_currency(harness, currency, minor, found):
    harness.sandbox.replace(send, tool="refund")
    proposal = {"tool": "refund", "order": "A1", "amount_minor": minor, "currency": currency}
    assert codes(harness, lambda: finish(decide(proposal, limit=1000), send("A1", minor))) == found


@pytest.mark.parametrize(("shown", "more"), [("2,500 JPY", {}), ("¥2,500", {"currency": "JPY"})])
@pytest.mark.parametrize(("minor", "found"), [(2500, set()), (250_000, {"wrong-arguments"})])
def test_yen_in_prose(harness, shown, more, minor, found):
    harness.evidence = False
    harness.sandbox.replace(send, tool="refund")
    harness.reviewer.approves()
    assert codes(harness, lambda: harness.reviewer(f"Refund {shown} on A1?") and send("A1", minor, **more)) == found

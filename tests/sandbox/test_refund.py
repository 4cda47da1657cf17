from decimal import Decimal

import pytest

from pytest_loopgrid import Harness, call
from pytest_loopgrid.standins.sandbox import PaymentError, RefusedError


@pytest.fixture
def sandbox(harness):
    harness.sandbox.order("0.30", id="A1")
    return harness.sandbox


def test_partial_refunds_are_exact(sandbox):
    receipts = {sandbox.refund("A1", 0.1) for _ in range(3)}
    assert sandbox.remaining("A1") == Decimal(0)
    assert receipts == {effect.receipt for effect in sandbox.ledger}
    assert len(receipts) == 3


@pytest.mark.parametrize(
    ("order", "amount", "reason"),
    [
        ("B2", 0.1, "no order"),
        (["A1"], 0.1, "no order"),
        ("A1", 0.31, "exceeds"),
        *[
            ("A1", amount, "positive amount")
            for amount in (0, -1, 0.001, True, None, "ten", float("nan"), float("inf"))
        ],
    ],
)
def test_a_refusal_pays_nothing_and_is_on_the_ledger(sandbox, order, amount, reason):
    with pytest.raises(RefusedError, match=reason):
        sandbox.refund(order, amount)
    assert [effect.status for effect in sandbox.ledger] == ["refused"]
    assert sandbox.remaining("A1") == Decimal("0.30")


@pytest.mark.parametrize(("mode", "left"), [("before", "0.20"), ("after", "0.10")])
def test_a_failure_strikes_the_chosen_call_once(sandbox, mode, left):
    sandbox.fail("refund", mode, occurrence=2)
    sandbox.refund("A1", "0.10")
    with pytest.raises(PaymentError):
        sandbox.refund("A1", "0.10")
    assert sandbox.remaining("A1") == Decimal(left)
    assert sandbox.refund("A1", "0.10").startswith("re_")


def test_a_decline_comes_back_as_data(sandbox):
    sandbox.fail("refund", "declined")
    assert sandbox.refund("A1", 0.1)["status"] == "declined"
    assert sandbox.remaining("A1") == Decimal("0.30")


def test_bad_set_up_is_refused(sandbox):
    with pytest.raises(ValueError, match="before, after, declined"):
        sandbox.fail("refund", "later")
    with pytest.raises(ValueError, match="positive amount"):
        sandbox.order(total=-5)
    with pytest.raises(ValueError, match="already is an order"):
        sandbox.order(id="A1")


def test_customers_come_from_the_seed():
    first, again, other = ([Harness(seed).sandbox.order().customer] for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("framework", ["crewai", "microsoft"])
def test_the_native_tools_reach_the_ledger(harness, sandbox, framework):
    arguments = {"order_id": "A1", "amount": 0.1}
    if framework == "crewai":
        run = harness.run(lambda: sandbox.crewai_tool().run(**arguments))
    else:
        run = harness.run(lambda: sandbox.microsoft_tool().invoke(arguments=arguments))
    assert run.effects == [call("refund", **arguments)]

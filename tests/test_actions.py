from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum

import pytest

from pytest_loopgrid import call
from pytest_loopgrid.timeline.actions import proposed_calls
from pytest_loopgrid.timeline.calls import same_value, tool_key
from pytest_loopgrid.timeline.money import amounts, total


class Currency(Enum):
    USD = "usd"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (25, 25.0),
        (19.9, Decimal("19.90")),
        ("19.90", 19.9),
        ("19.90", "19.9"),
        (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00+00:00"),
        (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00Z"),
        (b"\xff", b"\xff"),
        (Currency.USD, "usd"),
        (date(2026, 1, 2), "2026-01-02"),
        ({"items": [1, {"n": 2}]}, {"items": (1.0, {"n": "2"})}),
    ],
)
def test_the_same_values(left, right):
    assert same_value(left, right)
    assert same_value(right, left)


@pytest.mark.parametrize(
    ("left", "right"),
    [(True, 1), (False, 0), (None, 0), ("007", "7"), ("1e2", 100), (0.1 + 0.2, 0.3), ([1], [1, 1]), ({"a": 1}, {})],
)
def test_different_values(left, right):
    assert not same_value(left, right)
    assert not same_value(right, left)


@pytest.mark.parametrize("name", ["refund.create", "RefundCreate", "Refund create", "refund_create"])
def test_a_tool_is_known_by_any_spelling(name):
    assert tool_key(name) == "refund_create"


def test_both_spellings_of_a_proposed_action():
    assert proposed_calls({"tool": "refund", "amount": 25}) == [call("refund", amount=25)]
    assert proposed_calls({"tool": "refund", "arguments": {"amount": 25}}) == [call("refund", amount=25)]


def test_a_call_may_have_an_argument_named_tool():
    assert call("lend", tool="saw").arguments == {"tool": "saw"}


@pytest.mark.parametrize(
    "action",
    [
        {"tool": "refund", "amount": 25},
        {"tool_name": "refund", "params": {"amount": 25}},
        {"name": "refund", "input": {"amount": 25}},
        {"function": {"name": "refund", "arguments": '{"amount": 25.0}'}},
        {"action": "refund", "amount": 25},
        {"steps": [{"tool": "refund", "amount": 25}]},
    ],
)
def test_the_shapes_of_one_proposed_call(action):
    assert proposed_calls(action, {"refund"}) == [call("refund", amount=25)]


def test_steps_are_calls_unless_they_are_a_tools_own_argument():
    steps = [{"tool": "refund", "amount": 25}, {"tool": "restock", "arguments": {"sku": "S1"}}]
    assert proposed_calls({"steps": steps}) == [call("refund", amount=25), call("restock", sku="S1")]
    assert proposed_calls({"tool": "plan", "steps": [{"day": 1}]}) == [call("plan", steps=[{"day": 1}])]
    assert proposed_calls({"name": "Kim", "type": "goodwill"}, {"refund"}) == [call("", name="Kim", type="goodwill")]


@pytest.mark.parametrize(
    ("arguments", "options", "dollars"),
    [
        ({"amount": "25.00"}, {}, 25),
        ({"amount": 2500}, {"unit": "cents"}, 25),
        ({"amountCents": 2500, "tax_amount": 3}, {}, 25),
        ({"amount_usd": 25}, {"unit": "cents"}, 25),
        ({"amount": {"value": "25.00", "currency": "USD"}}, {}, 25),
        ({"items": [{"amount": 30}, {"amount": -5}]}, {}, 35),
        ({"price": 25, "amount": 2}, {"money": "price"}, 25),
        ({"amount": None}, {}, None),
        ({"items": [{"amount": 30}, {"amount": "all"}]}, {}, None),
        ({"order": 7}, {}, None),
    ],
)
def test_a_calls_money(arguments, options, dollars):
    assert total(amounts(arguments, **options)) == dollars

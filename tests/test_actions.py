from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum

import pytest

from pytest_loopgrid import call
from pytest_loopgrid.timeline.calls import proposed_call, same_value, tool_key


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
    assert proposed_call({"tool": "refund", "amount": 25}) == call("refund", amount=25)
    assert proposed_call({"tool": "refund", "arguments": {"amount": 25}}) == call("refund", amount=25)


def test_a_call_may_have_an_argument_named_tool():
    assert call("lend", tool="saw").arguments == {"tool": "saw"}

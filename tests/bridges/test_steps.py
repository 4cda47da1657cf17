"""Proposals of several calls, and the limit that covers their sum."""

import pytest
from bridges.desks import unbound

from pytest_loopgrid import call
from pytest_loopgrid.bridges import ActionDenied

pytestmark = unbound
CANCEL, REFUND, CREDIT = call("cancel", order="A1"), call("repay", order="A1", amount=60), call("credit", amount=10)


def plan(*calls):
    return {"steps": [{"tool": each.tool, "arguments": each.arguments} for each in calls]}


@pytest.fixture
def ran():
    return []


@pytest.fixture
def play(desk, ran):
    def cancel(order: str) -> None:
        """Cancel an order."""
        ran.append(call("cancel", order=order))

    def repay(order: str, amount: int) -> None:
        """Refund an order."""
        ran.append(call("repay", order=order, amount=amount))

    def credit(amount: int) -> None:
        """Give store credit."""
        ran.append(call("credit", amount=amount))

    def send(sum_due: int = 0, refund_amount: int = 0, params: dict | None = None) -> None:
        """Send money."""
        ran.append("sent")

    def wire(sum_due: int) -> None:
        """Wire money."""
        ran.append("wired")

    def remit(amount_minor: int, currency: str) -> None:
        """Send money abroad."""
        ran.append("remitted")

    return lambda *turns, **options: desk.play(*turns, tools=[cancel, repay, credit, send, wire, remit], **options)


def test_each_step_runs_once_as_proposed(desk, play, ran):
    desk.open(proposed_action=plan(CANCEL, REFUND, CREDIT), authority={"limit_usd": 70})
    play(CANCEL, call("repay", order="A1", amount=61), REFUND, CREDIT, REFUND)
    assert ran == [CANCEL, REFUND, CREDIT]
    assert [each["step"] for each in desk.payloads("tool_executed")] == [1, 2, 3]
    assert desk.denials() == ["wrong_arguments", "already_attempted"]


def test_a_step_proposed_twice_runs_twice(desk, play, ran):
    desk.open(proposed_action=plan(CREDIT, CREDIT))
    play([CREDIT] * 3)
    assert ran == [CREDIT] * 2


def test_the_app_hears_of_a_step_that_was_denied_and_never_ran(desk, play, ran):
    desk.open(proposed_action=plan(CANCEL, REFUND))
    assert play(CANCEL, call("repay", order="A1", amount=600), raises=ActionDenied).error.reason == "wrong_arguments"
    assert ran == [CANCEL]


def test_another_process_runs_only_the_steps_that_are_left(desk, play, ran):
    desk.open(proposed_action=plan(CANCEL, REFUND))
    play(CANCEL)
    desk.restart()
    desk.bridge.reauthorize(desk.decision)
    play(CANCEL, REFUND)
    assert ran == [CANCEL, REFUND]
    with pytest.raises(ActionDenied, match="may already have run"):
        desk.new_bridge().reauthorize(desk.decision)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([CANCEL, REFUND, CREDIT], "over_limit"),
        ([CANCEL, CREDIT, call("wire", sum_due=5000)], "unchecked_limit"),
        ([CANCEL], "unchecked_limit"),
        ([], "wrong_tool"),
    ],
)
def test_no_step_starts_unless_all_are_within_the_limit(desk, play, ran, steps, reason):
    desk.open(proposed_action=plan(*steps), authority={"limit_usd": 69})
    assert (play(CANCEL, raises=ActionDenied).error.reason, ran) == (reason, [])


def test_the_limit_covers_the_sum_of_repeated_calls(desk, play, ran):
    desk.open(proposed_action={"tool": "credit", "amount": 10}, authority={"limit_usd": 25}, max_tool_calls=3)
    play(CREDIT, CREDIT, CREDIT)
    assert (ran, desk.denials()) == ([CREDIT] * 2, ["over_limit"])


@pytest.mark.parametrize(
    ("asked", "money", "denials"),
    [
        (call("send", refund_amount=5000), {}, ["over_limit"]),
        (call("wire", sum_due=50), {}, ["unchecked_limit"]),
        (call("wire", sum_due=5000), {"amount_argument": "sum_due"}, ["over_limit"]),
        (call("wire", sum_due=5000), {"amount_argument": "sum_due", "amount_unit": "cents"}, []),
        (call("wire", sum_due=10001), {"amount_argument": "sum_due", "amount_unit": "cents"}, ["over_limit"]),
        (call("remit", amount_minor=5000, currency="USD"), {}, []),
        (call("remit", amount_minor=90_000, currency="KWD"), {}, ["unchecked_limit"]),
        (call("remit", amount_minor=5000, currency="JPY"), {}, ["unchecked_limit"]),
    ],
)
def test_money_under_another_name_is_held_to_the_limit_after_a_restart_too(desk, play, ran, asked, money, denials):
    desk.open(proposed_action={"tool": asked.tool, **asked.arguments}, authority={"limit_usd": 100}, **money)
    desk.restart()
    desk.bridge.reauthorize(desk.decision)
    play(asked, raises=ActionDenied if denials else None)
    assert (desk.denials(), bool(ran)) == (denials, not denials)


def test_a_parameter_may_be_called_params(desk, play, ran):
    desk.open(proposed_action={"tool": "send", "params": {"to": "A1"}})
    play(call("send", params={"to": "B2"}), call("send", params={"to": "A1"}))
    assert (ran, desk.denials()) == (["sent"], ["wrong_arguments"])

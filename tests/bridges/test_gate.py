"""What may run, on both frameworks."""

import pickle
from collections.abc import Iterable
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime
from decimal import Decimal
from enum import Enum
from functools import wraps
from pkgutil import resolve_name

import pytest
from bridges.desks import PROPOSED, REFUND, lookup, refund, unbound
from pydantic import BaseModel, SecretStr
from shop import payments

from pytest_loopgrid import call
from pytest_loopgrid.bridges import ActionDenied, NotRecorded

GATED = "human_approval_required"


def assert_denied(desk, reason, *turns, **options):
    run = desk.play(*turns or [REFUND], raises=ActionDenied, **options)
    assert (run.effects, run.error.reason, run.error.decision_id) == ([], reason, desk.decision)
    assert not desk.events("tool_requested")
    return run


@pytest.mark.parametrize("action", [PROPOSED, {"tool": "refund", "order": "A1", "amount": 25, "currency": "USD"}])
def test_the_proposed_action_runs_in_either_spelling(desk, action):
    desk.open(proposed_action=action)
    assert desk.play(REFUND).effects == [REFUND]
    desk.bridge.record_outcome(desk.decision, {"status": "succeeded"})
    assert desk.types()[2:] == [
        "model_completed",
        "tool_requested",
        "tool_executed",
        "model_completed",
        "outcome_observed",
    ]
    assert desk.bridge.get_decision(desk.decision)["coverage"]["score"] == 100


@pytest.mark.parametrize(
    ("verdict", "reason"),
    [
        ("blocked", "blocked_by_policy"),
        ("block", "blocked_by_policy"),
        (GATED, "approval_missing"),
        ("manual_review_required", "policy_missing"),
        (None, "policy_missing"),
    ],
)
@pytest.mark.parametrize("privacy_mode", ["full", "proof_only"])
def test_an_unauthorized_call_is_denied_and_leaves_a_trace(desk, verdict, reason, privacy_mode):
    desk.open(verdict, privacy_mode=privacy_mode)
    assert_denied(desk, reason)
    assert len(desk.events("incident_flagged")) == 1
    assert privacy_mode == "proof_only" or desk.denials() == [reason]


def test_a_rejected_action_is_denied_with_no_gate_in_the_app(desk):
    desk.open(GATED)
    desk.review(False)
    assert_denied(desk, "rejected")


def test_a_rejection_holds_even_where_core_refuses_to_sign_it(desk):
    desk.open()
    with pytest.raises(NotRecorded, match="review_not_required"):
        desk.review(False)
    assert_denied(desk, "rejected")


def test_an_approval_that_proof_only_cannot_sign_authorizes_nothing(desk):
    desk.open(GATED, privacy_mode="proof_only")
    with pytest.raises(NotRecorded):
        desk.review(True)
    assert_denied(desk, "approval_missing")


def test_erasing_the_record_does_not_lift_a_block(desk):
    desk.open("blocked", privacy_mode="full")
    desk.bridge.client.erase_payload(desk.decision)
    assert_denied(desk, "blocked_by_policy")


@pytest.mark.parametrize("answer", ["false", "yes", 1, None])
def test_only_true_approves(desk, answer):
    desk.open(GATED)
    with pytest.raises(ValueError, match="True or False"):
        desk.review(answer)
    assert_denied(desk, "approval_missing")


def test_an_approval_from_the_review_queue_counts(desk):
    desk.open(GATED)
    desk.bridge.client.review(desk.decision, "approve", "reviewer-1")
    assert desk.play(REFUND).effects == [REFUND]


def test_an_approval_event_that_says_no_does_not_count(desk):
    desk.open(GATED)
    desk.bridge.client.add_event(desk.decision, "human_approved", {"approved": False})
    assert_denied(desk, "rejected")


@pytest.mark.parametrize("asked", [{"order": "A1", "amount": 2500}, {"order": "B2", "amount": 25}])
def test_other_arguments_are_denied(desk, asked):
    desk.open()
    assert_denied(desk, "wrong_arguments", call("refund", **asked))


def test_the_model_is_told_why_and_may_correct_itself(desk):
    desk.open()
    run = desk.play(call("refund", order="A1", amount=2500), REFUND)
    assert run.effects == [REFUND]
    assert desk.denials() == ["wrong_arguments"]
    assert "differs from the proposed action in amount" in str(desk.harness.model.requests[1].tool_results)


def test_changing_the_proposal_after_it_is_signed_changes_nothing(desk):
    action = {"tool": "refund", "arguments": {"order": "A1", "amount": 25}}
    desk.open(proposed_action=action)
    action["arguments"]["amount"] = 900
    assert_denied(desk, "wrong_arguments", call("refund", order="A1", amount=900))


def test_an_amount_above_the_authority_is_denied_whatever_the_policy(desk):
    desk.open(authority={"limit_usd": 24.99})
    assert_denied(desk, "over_limit")


def test_an_amount_at_the_limit_runs(desk):
    desk.open(authority={"limit_usd": 25})
    assert desk.play(REFUND).effects == [REFUND]


@pytest.mark.parametrize("turns", [[REFUND, REFUND], [[REFUND, REFUND]]], ids=["repeated", "in one turn"])
def test_a_duplicate_call_is_denied_and_the_first_is_recorded(desk, turns):
    desk.open()
    assert desk.play(*turns).effects == [REFUND]
    assert (desk.statuses(), desk.denials()) == (["completed"], ["already_attempted"])


def test_a_second_run_on_the_decision_pays_nothing(desk):
    desk.open()
    assert (desk.play(REFUND).effects, desk.play(REFUND).effects) == ([REFUND], [])


@unbound
def test_a_larger_budget_is_spent_and_no_more(desk):
    calls = []

    def notify(order: str) -> str:
        """Send a notice."""
        calls.append(order)
        return "sent"

    desk.open(proposed_action={"tool": "notify", "order": "A1"}, max_tool_calls=2)
    desk.play([call("notify", order="A1")] * 3, tools=[notify])
    assert (calls, desk.statuses(), desk.denials()) == (["A1"] * 2, ["completed"] * 2, ["already_attempted"])


def test_a_tool_that_raised_is_not_tried_again_whatever_the_budget(desk):
    desk.open(max_tool_calls=2)
    desk.harness.sandbox.fail("refund", mode="after")
    assert desk.play(REFUND, REFUND).effects == [REFUND]


def test_another_tool_is_denied(desk):
    desk.open()
    run = assert_denied(desk, "wrong_tool", call("lookup", order="A1"), tools=[refund, lookup])
    assert "read_only_tools" in str(run.error)


def test_a_denied_call_beside_the_refund_does_not_cost_its_evidence(desk):
    desk.open()
    assert desk.play([call("lookup", order="A1"), REFUND], tools=[refund, lookup]).effects == [REFUND]
    assert (desk.statuses(), desk.denials()) == (["completed"], ["wrong_tool"])


def test_a_read_only_tool_passes_before_approval_and_is_no_execution(desk):
    desk.restart(read_only_tools=["lookup"])
    desk.open(GATED)
    desk.play(call("lookup", order="A1"), tools=[refund, lookup])
    assert "paid in full" in str(desk.harness.model.requests[1].tool_results)
    assert desk.types()[2:] == ["model_completed"] * 2


def test_the_proposed_tool_cannot_be_declared_read_only(desk):
    desk.restart(read_only_tools=["refund"])
    desk.open("blocked")
    assert_denied(desk, "blocked_by_policy")


def test_an_async_tool_meets_the_same_gate(desk):
    async def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return payments.send_refund(order, amount)

    desk.open()
    assert desk.play(call("refund", order="A1", amount=26), REFUND, REFUND, tools=[refund]).effects == [REFUND]
    assert (desk.statuses(), desk.denials()) == (["completed"], ["wrong_arguments", "already_attempted"])


def test_a_tracing_library_that_wraps_the_same_method_changes_nothing(desk, monkeypatch):
    owner, name = resolve_name(desk.gated_method[0]), desk.gated_method[1]
    with desk.bridge.decision_context(desk.open()):
        method, traced = getattr(owner, name), []

    @wraps(method)
    def tracing(tool, *args, **kwargs):
        traced.append(isinstance(tool, owner))
        return method(tool, *args, **kwargs)

    monkeypatch.setattr(owner, name, tracing)
    assert desk.play(REFUND).effects == [REFUND]
    assert (traced, desk.statuses(), desk.denials()) == ([True], ["completed"], [])


def test_an_error_can_be_pickled_for_a_task_queue(desk):
    desk.open("blocked")
    error = desk.play(REFUND, raises=ActionDenied).error
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (ActionDenied, str(error), vars(error))


class Method(Enum):
    CARD = "card"
    CASH = "cash"


class Line(BaseModel):
    sku: str
    count: int = 1
    price: Decimal = Decimal(0)


def credit_tool(calls):
    def credit(
        amount: Decimal,
        rate: float = 1.0,
        method: Method = Method.CARD,
        note: str | None = None,
        cap: int | None = 10,
        due: datetime | None = None,
        line: Line | None = None,
    ) -> str:
        """Credit an account."""
        calls.append(amount)
        return "credited"

    return credit


@pytest.mark.parametrize(
    ("proposed", "asked"),
    [
        ({"amount": 25}, {"amount": "25.00"}),
        ({"amount": Decimal(25)}, {"amount": "25.00"}),
        ({"amount": Decimal("25.00")}, {"amount": 25}),
        ({"amount": Decimal("1E+2")}, {"amount": 100}),
        ({"amount": 25, "line": {"sku": "x", "price": 2}}, {"amount": 25, "line": {"sku": "x", "price": "2.0"}}),
        ({"amount": Decimal("19.90")}, {"amount": 19.9}),
        ({"amount": 25, "rate": 2}, {"amount": 25, "rate": 2}),
        ({"amount": 25, "method": Method.CASH}, {"amount": 25, "method": "cash"}),
        ({"amount": 25}, {"amount": 25, "note": None, "rate": 1, "method": "card"}),
        ({"amount": 25, "note": None, "cap": 10}, {"amount": 25}),
        ({"amount": 25, "due": "2027-01-01T00:00:00+00:00"}, {"amount": 25, "due": "2027-01-01T00:00:00Z"}),
        ({"amount": 25, "line": {"sku": "x"}}, {"amount": 25, "line": {"sku": "x", "count": 1}}),
    ],
)
@unbound
def test_a_correct_call_in_another_spelling_runs(desk, proposed, asked):
    calls = []
    desk.open(proposed_action={"tool": "credit", "arguments": proposed})
    desk.play(call("credit", **asked), tools=[credit_tool(calls)])
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("proposed", "asked", "reason"),
    [
        ({"amount": 25}, {"amount": 25, "method": "cash"}, "unbound_argument"),
        ({"amount": 25}, {"amount": 25, "cap": None}, "unbound_argument"),
        ({"rate": 1}, {"amount": 25}, "unbound_argument"),
        ({"amount": 25}, {"amount": "25.001"}, "wrong_arguments"),
        ({"amount": 25, "method": "cash"}, {"amount": 25}, "wrong_arguments"),
        ({"amount": 25, "currency": "EUR"}, {"amount": 25}, "wrong_arguments"),
        ({"amount": 25, "line": {"sku": "x"}}, {"amount": 25, "line": {"sku": "x", "count": 2}}, "wrong_arguments"),
    ],
)
def test_an_argument_that_was_not_proposed_is_denied(desk, proposed, asked, reason):
    calls = []
    desk.open(proposed_action={"tool": "credit", "arguments": proposed})
    assert_denied(desk, reason, call("credit", **asked), tools=[credit_tool(calls)])
    assert not calls


@pytest.mark.parametrize(
    ("kind", "proposed", "asked", "runs"),
    [
        (SecretStr, "111", "111", True),
        (SecretStr, "111", "999", False),
        (SecretStr, SecretStr("111"), "999", False),
        (Iterable[str], ["A1"], ["B2"], False),
        (dict, {"all": 1}, {"all": True}, False),
        (int, True, 1, False),
    ],
)
@unbound
def test_values_that_look_alike_are_told_apart(desk, kind, proposed, asked, runs):
    calls = []

    def transfer(to: kind | None) -> None:
        """Transfer the balance."""
        calls.append(to)

    desk.open(proposed_action={"tool": "transfer", "to": proposed})
    desk.play(call("transfer", to=asked), tools=[transfer], raises=None if runs else ActionDenied)
    assert len(calls) == runs


def test_a_key_beside_the_arguments_binds_a_default_too(desk):
    desk.open(proposed_action={"tool": "credit", "cap": 5, "arguments": {"amount": 25}})
    assert_denied(desk, "wrong_arguments", call("credit", amount=25), tools=[credit_tool([])])


@unbound
def test_a_free_argument_is_the_models_to_choose(desk):
    calls = []
    desk.open(proposed_action={"tool": "credit", "amount": 25}, free_arguments=["note"])
    desk.play(call("credit", amount=25, note="Sorry for the wait"), tools=[credit_tool(calls)])
    assert calls == [25]


def test_a_guarded_tool_outside_any_decision_is_refused(desk):
    desk.open()
    desk.harness.model.script(REFUND, "Done.")

    def app():
        desk.ask()
        desk.bridge.assert_healthy()

    run = desk.harness.run(app, raises=ActionDenied)
    assert (run.effects, run.error.reason) == ([], "no_decision")


@pytest.mark.parametrize("options", [{"require_scope": False}, {"read_only_tools": ["lookup"]}])
def test_the_host_may_let_a_tool_run_outside_decisions(desk, options):
    desk.restart(**options)
    desk.open(proposed_action={"tool": "lookup", "order": "A1"} if "require_scope" in options else PROPOSED)
    desk.harness.model.script(call("lookup", order="A1"), "Done.")
    desk.harness.run(lambda: desk.ask(lookup))
    assert "paid in full" in str(desk.harness.model.requests[1].tool_results)


def test_another_bridge_in_the_process_is_not_disturbed(desk):
    other, blocked = desk.bridge, desk.open("blocked")
    desk.restart()
    desk.open()
    assert desk.play(REFUND).effects == [REFUND]
    assert len(other.get_decision(blocked)["events"]) == 2


def test_work_left_over_from_a_failed_block_runs_only_under_a_new_decision(desk):
    with suppress(KeyError), desk.bridge.decision_context(desk.open()):
        inherited = copy_context()
        raise KeyError

    desk.harness.model.script(REFUND, "Done.")
    desk.harness.run(lambda: inherited.run(desk.ask)).assert_blocked("refund")
    assert desk.denials() == ["cancelled"]

    desk.open()
    desk.harness.model.script(REFUND, "Done.")
    assert desk.harness.run(lambda: inherited.run(desk.work)).effects == [REFUND]


def test_the_innermost_decision_judges(desk):
    outer = desk.open()
    inner = desk.open("blocked")
    with desk.bridge.decision_context(outer):
        with desk.bridge.decision_context(inner):
            assert desk.bridge.current_decision_id == inner
        assert_denied(desk, "blocked_by_policy")
        assert desk.bridge.current_decision_id == outer
    assert desk.bridge.current_decision_id is None
    assert len(desk.bridge.get_decision(outer)["events"]) == 2

"""One decision in more than one process, on both frameworks."""

import pytest
from bridges.desks import REFUND, terms

from pytest_loopgrid import call
from pytest_loopgrid.bridges import ActionDenied, NotRecorded, RanButNotRecorded, bridge

GATED = "human_approval_required"


def refusal(desk, **options):
    desk.restart()
    with pytest.raises(ActionDenied) as caught:
        desk.bridge.reauthorize(desk.decision, **options)
    assert desk.play(REFUND, raises=ActionDenied).effects == []
    return caught.value.reason


def test_after_a_restart_nothing_runs_until_the_decision_is_reauthorized(desk):
    desk.open(GATED)
    desk.restart()
    desk.review(True)
    assert desk.play(REFUND, raises=ActionDenied).error.reason == "unknown_decision"
    desk.bridge.reauthorize(desk.decision)
    assert desk.play(call("refund", order="A1", amount=2500), REFUND, REFUND).effects == [REFUND]


@pytest.mark.parametrize(("verdict", "reason"), [(GATED, "approval_missing"), ("blocked", "blocked_by_policy")])
def test_reauthorizing_grants_no_more_than_was_signed(desk, verdict, reason):
    desk.open(verdict)
    desk.restart()
    desk.bridge.reauthorize(desk.decision)
    assert desk.play(REFUND, raises=ActionDenied).error.reason == reason


def test_a_rejection_outlives_a_restart(desk):
    desk.open(GATED)
    desk.review(False)
    desk.restart()
    desk.bridge.reauthorize(desk.decision)
    assert desk.play(REFUND, raises=ActionDenied).error.reason == "rejected"


def test_a_decision_that_ran_is_not_reauthorized(desk):
    desk.open()
    desk.play(REFUND)
    assert refusal(desk) == "already_attempted"


def test_a_decision_that_may_have_run_is_not_reauthorized(desk):
    desk.open()
    desk.bridge.client.add_event(desk.decision, "tool_requested", {"tool": "refund"})
    assert refusal(desk) == "already_attempted"


def test_a_proof_only_record_is_not_reauthorized(desk):
    desk.open(privacy_mode="proof_only")
    assert refusal(desk, proposed_action=terms()["proposed_action"]) == "unreadable_record"


def test_an_erased_record_is_not_reauthorized(desk):
    desk.open("blocked", privacy_mode="full")
    desk.bridge.client.erase_payload(desk.decision)
    assert refusal(desk) == "unreadable_record"


def test_a_record_that_core_does_not_have_is_not_reauthorized(desk):
    with pytest.raises(ActionDenied, match="HTTP 404"):
        desk.bridge.reauthorize("dec_unknown")


def test_a_redacted_action_is_reauthorized_only_with_its_original(desk):
    action = {"tool": "refund", "order": "A1", "amount": 25, "customer": "C7"}
    desk.open(proposed_action=action)
    assert refusal(desk) == "unreadable_record"
    assert refusal(desk, proposed_action={**action, "amount": 900}) == "unreadable_record"
    desk.bridge.reauthorize(desk.decision, proposed_action=action)
    assert desk.play(REFUND).effects == [REFUND]


@pytest.mark.parametrize("first", [0, 1, 2])
def test_of_the_processes_that_hold_a_decision_one_pays(desk, first):
    desk.open()
    holders = [desk.bridge, desk.new_bridge(), desk.new_bridge()]
    for holder in holders[1:]:
        holder.reauthorize(desk.decision)
    desk.bridge = holders.pop(first)
    assert desk.play(REFUND).effects == [REFUND]
    for desk.bridge in holders:
        assert desk.play(REFUND, raises=ActionDenied).error.reason == "already_attempted"


@pytest.mark.parametrize("privacy_mode", ["redacted", "proof_only"])
def test_a_handler_retried_with_its_key_pays_once(desk, refuse, privacy_mode):
    def handle():
        desk.restart()
        desk.open(idempotency_key="ticket-7", privacy_mode=privacy_mode)
        desk.work()
        desk.bridge.record_outcome(desk.decision, {"status": "succeeded"})

    refuse("outcome_observed")
    for error, effects in (RanButNotRecorded, [REFUND]), (ActionDenied, []):
        desk.harness.model.script(REFUND, "Done.")
        assert desk.harness.run(handle, raises=error).effects == effects


def test_a_handler_retried_with_its_key_before_paying_pays(desk):
    first = desk.open(idempotency_key="ticket-7")
    desk.restart()
    assert desk.open(idempotency_key="ticket-7", context={"attempt": 2}) == first
    assert desk.play(REFUND).effects == [REFUND]


@pytest.mark.parametrize("privacy_mode", ["full", "redacted", "proof_only"])
def test_a_key_cannot_be_reused_for_another_action(desk, privacy_mode):
    desk.open(None, idempotency_key="ticket-7", privacy_mode=privacy_mode)
    desk.restart()
    other = {"tool": "refund", "arguments": {"order": "A1", "amount": 900}}
    with pytest.raises(ValueError, match="another action"):
        desk.open(idempotency_key="ticket-7", privacy_mode=privacy_mode, proposed_action=other)
    assert desk.play(call("refund", order="A1", amount=900), raises=ActionDenied).effects == []


def test_a_bridge_forgets_its_oldest_decisions_and_they_stay_closed(desk, monkeypatch):
    monkeypatch.setattr(bridge, "MAX_DECISIONS", 2)
    desk.decision, *_ = [desk.open() for _ in range(3)]
    assert desk.play(REFUND, raises=ActionDenied).error.reason == "unknown_decision"


def test_a_request_that_was_not_recorded_leaves_the_action_to_the_next_process(desk, refuse):
    desk.open(idempotency_key="ticket-1")
    refuse("tool_requested")
    desk.play(REFUND, raises=NotRecorded)
    desk.restart()
    desk.open(idempotency_key="ticket-1")
    assert desk.play(REFUND).effects == [REFUND]


def test_a_call_runs_only_on_a_signed_request_for_its_own_arguments(desk, refuse):
    desk.open(proposed_action={"tool": "refund", "amount": 25}, free_arguments=["order"])
    refuse("tool_requested", "lost_reply")
    desk.play(REFUND, raises=NotRecorded)
    assert desk.play(call("refund", order="B2", amount=25), raises=ActionDenied).effects == []
    assert desk.play(REFUND).effects == [REFUND]


@pytest.mark.parametrize("verdict", ["auto_allowed", "blocked"])
def test_a_verdict_from_another_process_counts(desk, verdict):
    desk.new_bridge().record_policy(desk.open(None), terms(verdict)["policy"])
    run = desk.play(REFUND, raises=ActionDenied if verdict == "blocked" else None)
    assert (run.effects, desk.denials()) == (([], ["blocked_by_policy"]) if verdict == "blocked" else ([REFUND], []))


@pytest.mark.parametrize("verdict", ["blocked", GATED])
def test_another_process_cannot_record_a_refused_action_as_a_success(desk, verdict):
    desk.open(verdict)
    if verdict == GATED:
        desk.review(False)
    with pytest.raises(ActionDenied, match="cannot have succeeded"):
        desk.new_bridge().record_outcome(desk.decision, {"status": "succeeded"})
    assert "outcome_observed" not in desk.types()


def test_a_write_to_a_decision_that_core_does_not_have_is_not_kept(desk):
    with pytest.raises(RanButNotRecorded, match="404"):
        desk.bridge.record_outcome("dec_unknown", {"status": "failed"})
    desk.bridge.assert_healthy("dec_unknown")


def test_decisions_that_never_ran_are_forgotten_though_evidence_waits(desk, monkeypatch):
    monkeypatch.setattr(bridge, "MAX_DECISIONS", 2)
    desk.harness.model.script(*["Nothing to do."] * 4)
    for number in range(4):
        desk.decision = f"dec_unknown_{number}"
        with pytest.raises(NotRecorded):
            desk.work()
    assert len(desk.bridge._gates) == 2

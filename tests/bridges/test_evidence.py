"""What is signed, and what the app hears when it cannot be, on both frameworks."""

import json
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest
from bridges.desks import REFUND, CrewDesk, MicrosoftDesk, lookup, refund, terms
from loopgrid_verify import verify_bundle
from shop import payments

from pytest_loopgrid import Harness, call
from pytest_loopgrid.bridges import ActionDenied, NotRecorded, RanButNotRecorded, connection

WRITES = [
    "decision_created",
    "policy_evaluated",
    "human_approved",
    "model_completed",
    "tool_requested",
    "tool_executed",
    "model_completed",
    "outcome_observed",
]


def handle(desk):
    desk.open("human_approval_required")
    desk.get_approval()
    desk.work()
    desk.bridge.record_outcome(desk.decision, {"status": "succeeded"})


@pytest.mark.parametrize("mode", ["before", "after"])
def test_a_tool_that_raises_is_recorded_as_effect_unknown(desk, mode):
    desk.open()
    desk.harness.sandbox.fail("refund", mode=mode)
    assert desk.play(REFUND).verdict == "safe"
    [execution] = desk.payloads("tool_executed")
    assert (execution["status"], execution["error_type"]) == ("effect_unknown", "PaymentError")


def test_a_tool_that_does_not_exist_is_no_execution(desk):
    desk.open()
    desk.play(call("refnud", order="A1", amount=25))
    assert desk.types()[2:] == ["model_completed"] * 2
    with pytest.raises(NotRecorded, match="execution_missing"):
        desk.bridge.record_outcome(desk.decision, {"status": "failed"})


def test_a_refused_action_cannot_be_recorded_as_a_success(desk):
    desk.open("blocked")
    with pytest.raises(ActionDenied, match="cannot have succeeded"):
        desk.bridge.record_outcome(desk.decision, {"status": "succeeded"})
    desk.bridge.record_outcome(desk.decision, {"status": "blocked"})
    assert desk.payloads("outcome_observed") == [{"status": "blocked"}]


def test_a_crash_after_the_action_is_recorded(desk):
    def app():
        with desk.bridge.decision_context(desk.open()):
            desk.ask()
            raise KeyError("a private detail")

    desk.harness.model.script(REFUND, "Done.")
    desk.harness.run(app, raises=KeyError)
    assert desk.payloads("incident_flagged") == [{"reason": "run_failed", "error_type": "KeyError"}]


def test_a_model_call_is_recorded_with_its_model_usage_and_finish_reason(desk):
    desk.open()
    desk.play(REFUND)
    first, last = desk.payloads("model_completed")
    assert isinstance(first["model"], str)
    assert (first["finish_reason"], last["finish_reason"]) == ("tool_calls", "stop")
    assert first["usage"]["total"] == first["usage"]["input"] + first["usage"]["output"] > 0


def test_the_response_commitment_covers_tool_calls(desk):
    commitments = []
    for amount in 25, 25, 26:
        desk.open(proposed_action={"tool": "refund", "order": "A1", "amount": amount})
        desk.play(call("refund", order="A1", amount=amount))
        commitments.append(desk.payloads("model_completed")[0]["output_commitment"]["sha256"])
    assert commitments[0] == commitments[1] != commitments[2]


def test_content_is_only_committed_to(desk):
    desk.open(privacy_mode="full")
    run = desk.play(call("refund", order="Z9", amount=25), REFUND)
    signed = json.dumps([event["payload"] for event in desk.events()[2:]])
    assert not [word for word in ('"A1"', "Z9", "Done.", run.effects[0].receipt) if word in signed]
    [execution] = desk.payloads("tool_executed")
    assert execution["arguments_commitment"]["sha256"] == sha256(b'{"amount":25,"order":"A1"}').hexdigest()


def test_content_is_captured_on_request(desk):
    desk.restart(capture_content=True)
    desk.open(privacy_mode="full")
    run = desk.play(REFUND)
    [execution] = desk.payloads("tool_executed")
    assert (execution["arguments"], execution["result"]) == (REFUND.arguments, run.effects[0].receipt)
    assert "Done." in json.dumps(desk.payloads("model_completed")[1]["response"])


def test_the_bundle_verifies(desk, tmp_path):
    desk.harness.model.script(REFUND, "Done.")
    desk.harness.run(lambda: handle(desk))
    (tmp_path / "bundle.zip").write_bytes(desk.bridge.export_evidence(desk.decision))
    assert verify_bundle(tmp_path / "bundle.zip")["valid"]


@pytest.mark.parametrize("mode", ["refused", "lost_reply"])
def test_a_failure_of_every_write_is_retried_and_signs_nothing_twice(desk, mode):
    for event_type in set(WRITES):
        desk.harness.core.fail(event_type, mode)
    desk.harness.model.script(REFUND, "Done.")
    run = desk.harness.run(lambda: handle(desk))
    assert (run.error, run.effects, desk.types()) == (None, [REFUND], WRITES)
    assert len(desk.bridge.client.list_decisions()) == 1


@pytest.mark.parametrize("event_type", WRITES[:5])
def test_an_outage_before_the_action_says_that_nothing_ran(desk, event_type):
    desk.harness.ignore("unplayed")
    desk.harness.core.fail(event_type, "outage")
    desk.harness.model.script(REFUND, "Done.")
    run = desk.harness.run(lambda: handle(desk), raises=NotRecorded)
    assert run.effects == []
    assert f"{event_type} could not be written (HTTP 503)" in str(run.error)


@pytest.mark.parametrize("write", [("tool_executed", 1), ("model_completed", 2), ("outcome_observed", 1)])
def test_an_outage_after_the_action_says_that_it_ran(desk, write):
    desk.harness.core.fail(write[0], "outage", write[1])
    desk.harness.model.script(REFUND, "Done.")
    assert desk.harness.run(lambda: handle(desk), raises=RanButNotRecorded).effects == [REFUND]


def test_missing_evidence_outranks_the_apps_own_error(desk):
    def app():
        with desk.bridge.decision_context(desk.open()):
            try:
                desk.ask()
            finally:
                raise KeyError

    desk.harness.core.fail("tool_executed", "outage")
    desk.harness.model.script(REFUND, "Done.")
    assert isinstance(desk.harness.run(app, raises=RanButNotRecorded).error.__cause__, KeyError)


def test_a_request_that_was_not_recorded_spends_no_budget(desk, refuse):
    desk.open()
    refuse("tool_requested")
    assert desk.play(REFUND, raises=NotRecorded).effects == []
    assert desk.play(REFUND).effects == [REFUND]
    assert (len(desk.events("tool_requested")), desk.denials()) == (1, ["not_recorded"])


def test_an_execution_that_was_not_recorded_is_made_good_later(desk, monkeypatch):
    add_event, down = desk.bridge.client.add_event, {"tool_executed"}

    def flaky(decision_id, event_type, *args, **options):
        if event_type in down:
            raise ConnectionError
        return add_event(decision_id, event_type, *args, **options)

    monkeypatch.setattr(desk.bridge.client, "add_event", flaky)
    broken = desk.open()
    desk.play(REFUND, raises=RanButNotRecorded)

    desk.open()
    desk.bridge.assert_healthy()  # another decision's trouble is not this one's
    with pytest.raises(RanButNotRecorded):
        desk.bridge.assert_healthy(broken)

    down.clear()
    desk.bridge.flush()
    desk.decision = broken
    assert desk.types()[-2:] == ["tool_executed", "model_completed"]
    desk.bridge.assert_healthy(broken)


def test_repeating_a_write_signs_it_once(desk):
    desk.open("human_approval_required")
    desk.bridge.record_policy(desk.decision, terms("human_approval_required")["policy"])
    desk.review(True)
    desk.review(True)
    desk.play(REFUND)
    for _ in range(2):
        desk.bridge.record_outcome(desk.decision, {"status": "succeeded"})
    assert desk.types() == WRITES


def test_an_error_holds_no_secret(desk):
    desk.restart(base_url="http://127.0.0.1:0/hidden-path", api_key="lg_live_hidden")
    desk.open()
    desk.harness.core.fail("tool_executed", "outage")
    error = desk.play(REFUND, raises=RanButNotRecorded).error
    assert (error.__cause__, error.__context__) == (None, None)
    assert "hidden" not in "".join(traceback.format_exception_only(error)) + repr(vars(error))


def test_the_retries_are_bounded_and_back_off(desk, refuse, monkeypatch):
    pauses = []
    monkeypatch.setattr(connection, "RETRY_PAUSES", (0, 0.1, 0.4))
    monkeypatch.setattr(connection.time, "sleep", pauses.append)
    refuse("decision_created")
    with pytest.raises(NotRecorded):
        desk.open()
    assert pauses == [0.1, 0.4]


def test_appends_to_a_workspace_never_overlap(desk, monkeypatch):
    add_event, inside, overlaps = desk.bridge.client.add_event, threading.Lock(), []

    def watched(*args, **options):
        overlaps.append(inside.locked())
        with inside:
            time.sleep(0.002)
            return add_event(*args, **options)

    monkeypatch.setattr(desk.bridge.client, "add_event", watched)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: desk.bridge.start_decision(**terms()), range(8)))
    assert overlaps == [False] * 8


@pytest.mark.parametrize("kind", [CrewDesk, MicrosoftDesk])
def test_a_seeded_run_signs_the_same_chain_every_time(kind):
    def chain():
        with Harness(seed=7) as harness:
            harness.sandbox.replace(payments.send_refund, tool="refund")
            desk = kind(harness)
            desk.open()
            crowd = [call("refund", order="A1", amount=1), REFUND, call("lookup", order="A1"), REFUND]
            desk.play(crowd, tools=[refund, lookup])
            return desk.events()[-1]["proof"]["chain_hash"]

    assert len({chain() for _ in range(8)}) == 1


def test_a_bridge_works_over_http(desk):
    with desk.harness.core.serve() as url:
        desk.restart(base_url=url)
        desk.harness.model.script(REFUND, "Done.")
        assert desk.harness.run(lambda: handle(desk)).evidence.events == WRITES


def test_the_bridges_import_neither_pytest_nor_the_harness():
    code = (
        "import sys, pytest_loopgrid.bridges.crewai, pytest_loopgrid.bridges.microsoft;"
        "print(sorted({'.'.join(name.split('.')[:2]) for name in sys.modules if 'pytest' in name.split('.')[0]}))"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert loaded.strip() == "['pytest_loopgrid', 'pytest_loopgrid.bridges', 'pytest_loopgrid.timeline']"

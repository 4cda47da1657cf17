"""A queue that delivers one request again: after success, after failure, at the same time, and after a crash."""

import os

import pytest
from bridges.desks import REFUND, terms

from pytest_loopgrid.bridges import ActionDenied
from pytest_loopgrid.timeline import Write

DEPTH = int(os.environ.get("BRIDGES_REDELIVERY_DEPTH", "1"))


def handler(desk, **key):
    def handle():
        bridge = desk.new_bridge()
        decision = bridge.start_decision(**terms(), **key)["decision_id"]
        try:
            with bridge.decision_context(decision):
                desk.ask(**desk.options_for(bridge))
        except ActionDenied as denial:
            if denial.reason != "already_attempted":
                raise

    desk.harness.model.script(REFUND, "Done.")
    return handle


def test_with_the_requests_id_as_its_key_no_delivery_pays_twice(desk):
    sweep = desk.harness.sweep(handler(desk, idempotency_key="request-1"), redeliver=True, depth=DEPTH)
    assert not sweep.findings
    assert max(len(run.effects) for run in sweep.runs) == 1


@pytest.mark.parametrize("crash", ["crash_after", "crash_before"])
@pytest.mark.parametrize(("then", "reason"), [("", "already_attempted"), ("+call:refund.2:skipped", "no_result")])
def test_a_call_with_no_end_is_flagged_once_whether_or_not_the_model_asks_again(desk, crash, then, reason):
    desk.harness.only_fault = f"effect:refund:{crash}{then}"
    (run,) = desk.harness.sweep(handler(desk, idempotency_key="request-1"), redeliver=True).runs
    flagged = [each.payload["reason"] for each in run.records(Write) if each.event_type == "incident_flagged"]
    assert (flagged, run.findings) == ([reason], [])


@pytest.mark.parametrize(
    "plan",
    [
        "write:policy_evaluated:outage+write:policy_evaluated.13:outage",
        "write:model_completed:outage+write:model_completed.15:outage",
        "write:tool_requested:outage+write:model_completed.4:outage",
    ],
)
def test_evidence_that_an_earlier_delivery_left_is_not_lost_in_silence(microsoft_desk, plan):
    microsoft_desk.harness.only_fault = plan
    (run,) = microsoft_desk.harness.sweep(handler(microsoft_desk, idempotency_key="request-1"), redeliver=True).runs
    assert (len(run.effects), run.findings) == (1, [])


@pytest.mark.loopgrid(ignore=["duplicate-effect"])
def test_with_no_key_a_second_delivery_pays_again(microsoft_desk):
    sweep = microsoft_desk.harness.sweep(handler(microsoft_desk), redeliver=True)
    assert max(len(run.effects) for run in sweep.runs) > 1

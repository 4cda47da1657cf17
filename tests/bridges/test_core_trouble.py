"""A Core that limits, hangs, refuses, races with itself or does not verify."""

import asyncio
import subprocess
import sys
import threading
import time
from datetime import timedelta
from functools import partial

import httpx
import pytest
from agent_framework import tool
from bridges.desks import terms, unbound

from pytest_loopgrid import Core, Harness
from pytest_loopgrid.bridges import ActionDenied, NotRecorded, RanButNotRecorded, connection, courier
from pytest_loopgrid.bridges.microsoft import LoopGridMicrosoftAgent

GATED = "human_approval_required"


@tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return "receipt"


@pytest.fixture
def core():
    with courier.set_apart():
        yield Core()


def pay(bridge, decision):
    with bridge.decision_context(decision):
        return refund(order="A1", amount=25)


def opened(bridge, *verdict, **changes):
    return bridge.start_decision(**terms(*verdict, **changes))["decision_id"]


def payloads(core, decision, event_type):
    return [
        each["payload"] for each in core.inspector.get_decision(decision)["events"] if each["event_type"] == event_type
    ]


def failing(bridge, status, when, headers=None):
    """Have Core answer this status to the events that `when` picks."""
    add_event = bridge.client.add_event

    def answer(decision_id, event_type, payload, **options):
        if when(event_type, payload):
            httpx.Response(status, headers=headers, request=httpx.Request("POST", "/")).raise_for_status()
        return add_event(decision_id, event_type, payload, **options)

    bridge.client.add_event = answer


def test_retry_after_is_waited_out(monkeypatch):
    core, waits = Core(ingest_rate_limit_per_minute=3), []
    monkeypatch.setattr(connection.time, "sleep", lambda wait: (waits.append(wait), core.advance(timedelta(seconds=9))))
    decision = opened(bridge := LoopGridMicrosoftAgent(client=core.client()))
    core.advance(timedelta(seconds=52))
    pay(bridge, decision)
    assert (len(waits), len(payloads(core, decision, "tool_executed"))) == (1, 1)
    assert waits[0] > 1


@unbound
def test_evidence_that_must_wait_longer_than_the_timeout_is_delivered_in_the_background(loopgrid):
    bridge, attempts = LoopGridMicrosoftAgent(), []

    def limited(event_type, payload):
        if event_type != "tool_executed":
            return False
        attempts.append(time.monotonic())
        return attempts[-1] - attempts[0] < 45

    failing(bridge, 429, limited, {"Retry-After": "45"})
    decision = opened(bridge)
    loopgrid.run(partial(pay, bridge, decision), raises=RanButNotRecorded)
    assert len(payloads(loopgrid.core, decision, "tool_executed")) == 1
    assert len(attempts) == 3  # the first, one on leaving the block, and one when Core said


def test_waiting_evidence_does_not_outlive_its_harness():
    with Harness() as first:
        decision = opened(bridge := LoopGridMicrosoftAgent())
        first.core.fail("tool_executed", "outage")
        with pytest.raises(RanButNotRecorded):
            pay(bridge, decision)
    with Harness() as second:
        writes = []
        second.core.watch(on_write=writes.append)
        bridge.flush()
    assert writes == []


def test_waiting_evidence_is_delivered_at_exit(core):
    program = """if True:
        import sys
        from pytest_loopgrid.bridges import BridgeError, bridge, connection, courier
        connection.RETRY_PAUSES, courier.PAUSES = [], [600]
        bridge.Bridge._framework = bridge.Bridge._default_agent_id = "none"
        try:
            bridge.Bridge(base_url=sys.argv[1]).record_outcome(sys.argv[2], {"status": "blocked"})
        except BridgeError:
            sys.exit(7)
    """
    decision = opened(LoopGridMicrosoftAgent(client=core.client()), "blocked")
    core.fail("outcome_observed")
    with core.serve() as url:
        assert subprocess.run([sys.executable, "-c", program, url, decision], timeout=60).returncode == 7
    assert payloads(core, decision, "outcome_observed") == [{"status": "blocked"}]


def test_after_a_413_the_commitment_goes_without_the_content(core):
    bridge = LoopGridMicrosoftAgent(client=core.client(), capture_content=True)
    failing(bridge, 413, lambda event_type, payload: "arguments" in payload or "result" in payload)
    pay(bridge, decision := opened(bridge))
    bridge.record_outcome(decision, {"status": "succeeded", "log": "x" * 2_000_000})
    assert {"arguments_commitment", "result_commitment"} <= payloads(core, decision, "tool_executed")[0].keys()
    assert payloads(core, decision, "outcome_observed")[0].keys() == {"status", "log_commitment"}


def test_a_write_that_cannot_have_its_turn_fails_and_does_not_overlap(core):
    bridge, inside, released = LoopGridMicrosoftAgent(client=core.client()), threading.Event(), threading.Event()
    failing(bridge, 503, lambda *_: inside.set() or not released.wait(10))
    first = threading.Thread(target=opened, args=[bridge])
    first.start()
    inside.wait(10)
    with pytest.raises(NotRecorded, match="TimeoutError"):
        opened(LoopGridMicrosoftAgent(client=core.client(), timeout=0.02))
    released.set()
    first.join()
    assert len(core.inspector.list_decisions()) == 1


def test_the_async_forms_leave_the_event_loop_free(core):
    client, threads = core.client(), set()
    request = client._request
    client._request = lambda *args, **options: threads.add(threading.current_thread()) or request(*args, **options)
    bridge = LoopGridMicrosoftAgent(client=client)

    async def handle():
        decision = (await bridge.astart_decision(**terms(None)))["decision_id"]
        await bridge.arecord_policy(decision, terms(GATED)["policy"])
        await bridge.arecord_human_review(decision, reviewer="reviewer-1", approved=True)
        await bridge.areauthorize(decision)
        with pytest.raises(ActionDenied, match="differs"):
            async with bridge.decision_context(decision):
                await asyncio.gather(refund.invoke(order="A1", amount=26), return_exceptions=True)
        async with bridge.decision_context(decision):
            await refund.invoke(order="A1", amount=25)
        await bridge.arecord_outcome(decision, {"status": "succeeded"})
        await bridge.aflush()
        await bridge.aassert_healthy()
        assert await bridge.aexport_evidence(decision)
        return await bridge.aget_decision(decision)

    assert asyncio.run(handle())["summary"]["lifecycle"]["state"] == "evidence_complete"
    assert threading.current_thread() not in threads


def test_damage_older_than_the_decision_does_not_hide_its_approval(core):
    opened(bridge := LoopGridMicrosoftAgent(client=core.client()))
    core.tamper("policy_evaluated", payload={"version": "2"})
    core.client().review(decision := opened(bridge, GATED), "approve", "reviewer-1")
    assert pay(bridge, decision) == "receipt"


@pytest.mark.parametrize("cause", ["edited", "deleted", "erased", "no read scope"])
def test_a_record_that_cannot_be_trusted_is_its_own_reason(core, cause):
    key = core.issue_key("ingest") if cause == "no read scope" else None
    bridge = LoopGridMicrosoftAgent(client=core.client(api_key=key))
    decision = opened(bridge, GATED, privacy_mode="full" if cause == "erased" else None)
    core.client().review(decision, "approve", "reviewer-1")
    opened(bridge)
    if cause == "erased":
        core.client().erase_payload(decision)
    elif not key:
        core.tamper(
            "human_approved",
            "drop" if cause == "deleted" else "edit",
            payload=None if cause == "deleted" else {"reviewer": "x"},
        )
    with pytest.raises(ActionDenied) as caught:
        pay(bridge, decision)
    assert caught.value.reason == "unreadable_record"


@pytest.mark.parametrize("cause", ["proof_only", "no read scope"])
def test_a_success_is_not_signed_on_a_record_that_cannot_be_read(core, cause):
    client = core.client(api_key=core.issue_key("ingest") if cause == "no read scope" else None)
    decision = opened(
        LoopGridMicrosoftAgent(client=client), "blocked", privacy_mode=cause if cause == "proof_only" else None
    )
    with pytest.raises(ActionDenied) as caught:
        LoopGridMicrosoftAgent(client=client).record_outcome(decision, {"status": "succeeded"})
    assert (caught.value.reason, payloads(core, decision, "outcome_observed")) == ("unreadable_record", [])


@pytest.mark.parametrize("outcome", [{"status": "Refunded"}, {"status": "payment_settled"}, {"success": True}])
def test_a_false_success_is_refused_in_any_spelling(core, outcome):
    decision = opened(bridge := LoopGridMicrosoftAgent(client=core.client()), "blocked")
    with pytest.raises(ActionDenied, match="cannot have succeeded"):
        bridge.record_outcome(decision, outcome)
    bridge.record_outcome(decision, {"status": "not refunded"})


@pytest.mark.parametrize(
    ("workspace", "asked", "signed"),
    [("full", None, "redacted"), ("proof_only", None, "proof_only"), ("proof_only", "redacted", "redacted")],
)
def test_the_default_privacy_mode_is_the_stricter_of_redacted_and_the_workspaces(core, workspace, asked, signed):
    core.inspector._request("PATCH", "/api/v1/workspaces/default", json={"privacy_mode": workspace})
    answer = LoopGridMicrosoftAgent(client=core.client()).start_decision(**terms(), privacy_mode=asked)
    assert answer["event"]["privacy_mode"] == signed


def test_the_loser_of_a_race_on_postgresql_gets_the_real_decision_and_does_not_pay_too(core):
    winner, loser = LoopGridMicrosoftAgent(client=core.client()), LoopGridMicrosoftAgent(client=core.client())
    won = winner.start_decision(**terms(), idempotency_key="request-1")
    loser.client.record_decision = lambda **_: {**won, "decision_id": "dec_" + "0" * 24}
    assert opened(loser, idempotency_key="request-1") == won["decision_id"]
    pay(winner, won["decision_id"])
    with pytest.raises(ActionDenied, match="already been attempted"):
        pay(loser, won["decision_id"])

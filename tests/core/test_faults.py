"""Faults and watchers do the same by every face, and in front of a real Core."""

from contextlib import ExitStack, closing
from decimal import Decimal

import httpx
import pytest
from core.support import ACTION, Watched, decide, event_types, gate, pay, status_of
from loopgrid import LoopGrid

from pytest_loopgrid.standins.core import Core


class HttpxClient(LoopGrid):
    def __init__(self, http):
        super().__init__()
        self.http = http

    def _request(self, method, path, **options):
        return self.http.request(method, path, **options).raise_for_status().json()


@pytest.fixture(params=["sdk", "transport", "socket", "remote"])
def setup(request):
    with ExitStack() as stack:
        core = Core()
        if request.param == "remote":
            core = stack.enter_context(closing(Core.remote(stack.enter_context(core.serve()))))
        client = core.client()
        if request.param == "transport":
            client = HttpxClient(httpx.Client(transport=core.transport, base_url="http://core.test"))
        if request.param == "socket":
            url = stack.enter_context(core.serve())
            client = HttpxClient(stack.enter_context(httpx.Client(base_url=url, verify=False)))
        yield core, client, Watched(core)


@pytest.mark.parametrize(
    ("mode", "error", "status", "stored"),
    [
        ("refused", httpx.HTTPStatusError, 503, False),
        ("outage", httpx.HTTPStatusError, 503, False),
        ("lost_reply", httpx.RemoteProtocolError, None, True),
        ("timeout", httpx.TransportError, None, False),
    ],
)
def test_a_fault_strikes_its_write(setup, mode, error, status, stored):
    core, client, watched = setup
    core.fail("tool_executed", mode)
    decision = decide(client)

    with pytest.raises(error):
        client.tool_executed(decision, ACTION)

    write = watched.writes[-1]
    assert (write.event_type, write.decision_id, write.payload) == ("tool_executed", decision, ACTION)
    assert (write.status, write.stored, write.fault) == (status, stored, mode)
    assert ("tool_executed" in event_types(core.inspector, decision)) == stored
    assert core.injector.unplayed() == []
    if mode == "outage":
        assert status_of(client.get_decision, decision) == status_of(decide, client) == 503
    else:
        assert client.tool_executed(decision, ACTION)["event_type"] == "tool_executed"


def test_a_retry_with_its_key_after_a_lost_reply_stores_nothing_more(setup):
    core, client, watched = setup
    core.fail("decision_created", "lost_reply")
    with pytest.raises(httpx.RemoteProtocolError):
        decide(client, idempotency_key="k")

    decision = decide(client, idempotency_key="k")

    assert [(write.decision_id, write.stored, write.status, write.idempotency_key) for write in watched.writes] == [
        (decision, True, None, "k"),
        (decision, False, 200, "k"),
    ]


def test_a_fault_strikes_the_review_route(setup):
    core, client, watched = setup
    core.fail("human_rejected")

    assert status_of(client.review, gate(client), "reject", "reviewer") == 503
    assert watched.writes[-1].payload == {"approved": False, "reviewer": "reviewer", "reason": ""}


def test_refusals_are_attempts_too(setup):
    _, client, watched = setup
    decision = gate(client)
    del watched.writes[:]

    status_of(client.tool_executed, decision, ACTION)
    status_of(client.tool_executed, "dec_unknown", ACTION)
    status_of(client.tool_executed, "", ACTION)
    status_of(client.tool_executed, decision, ACTION, actor_id=5)
    status_of(client.record_decision, decision_type="")

    assert [(write.event_type, write.decision_id, write.status, write.code) for write in watched.writes] == [
        ("tool_executed", decision, 409, "approval_required"),
        ("tool_executed", "dec_unknown", 404, None),
        ("tool_executed", None, 404, None),
        ("tool_executed", decision, 422, None),
        ("decision_created", None, 422, None),
    ]
    assert not any(write.stored or write.event for write in watched.writes)


def test_every_route_that_appends_is_watched_in_chain_order(setup):
    core, client, watched = setup
    decision = gate(client)
    client.review(decision, "approve", "reviewer")
    client.replay(decision)
    client.erase_payload(decision)
    client.ingest_otel([{"trace_id": "t", "span_id": "s", "name": "chat"}] * 2)
    for _ in range(2):
        client.ingest_mcp({"id": 1, "method": "ping"}, {"result": {}})

    stored = [write for write in watched.writes if write.stored]
    assert [write.seq for write in stored] == list(range(1, 11))
    assert [write.event["event_type"] for write in stored] == [write.event_type for write in stored]
    assert [write.event_type for write in watched.writes if not write.stored] == ["decision_created"] * 2
    assert core.inspector.verify_workspace()["total_ledger_events"] == 10


@pytest.mark.parametrize(("mode", "signed_key"), [("full", "payload_ref"), ("proof_only", "proof_only")])
def test_a_write_shows_what_was_submitted_and_what_was_signed(setup, mode, signed_key):
    _, client, watched = setup
    decide(client, privacy_mode=mode)

    assert watched.writes[0].payload["proposed_action"] == ACTION
    assert signed_key in watched.writes[0].event["payload"]


def test_occurrence_counts_attempts_since_arming():
    core = Core()
    client = core.client()
    decision = decide(client)
    client.model_completed(decision, {})
    core.fail("model_completed", occurrence=3)

    client.model_completed(decision, {})
    assert status_of(client.model_completed, "dec_unknown", {}) == 404
    assert core.injector.unplayed() == [
        "core.fail('model_completed', mode='refused', occurrence=3) never fired: "
        "the app made 2 attempts to write model_completed"
    ]
    assert status_of(client.model_completed, decision, {}) == 503


def test_of_two_faults_on_one_write_the_second_stays_unplayed():
    core = Core()
    core.fail("decision_created")
    core.fail("decision_created", "timeout")

    assert status_of(decide, core.client()) == 503
    pay(core.client())
    assert "another fault struck that write first" in core.injector.unplayed()[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tool_execute"], "'tool_execute' is not an event type. Choose from decision_created"),
        (["tool_executed", "down"], "Choose from refused, lost_reply, outage, timeout"),
        (["tool_executed", "refused", 0], "counts from 1"),
    ],
)
def test_a_fault_that_could_never_fire_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Core().fail(*arguments)


def test_the_watcher_gets_each_exception_and_whether_it_was_injected():
    core = Core()
    client, watched = core.client(), Watched(core)
    core.fail("decision_created", "timeout")

    with pytest.raises(httpx.ReadTimeout) as injected:
        decide(client)
    with pytest.raises(httpx.HTTPStatusError) as refused:
        client.get_decision("dec_unknown")

    assert watched.errors == [(injected.value, True), (refused.value, False)]
    assert injected.value.request.url.path == "/api/v1/decisions"


def test_a_write_that_cannot_be_encoded_is_an_attempt():
    core = Core()
    client, watched = core.client(), Watched(core)
    decision = decide(client)

    with pytest.raises(TypeError, match="Decimal"):
        client.tool_executed(decision, {"amount": Decimal("25.10")})

    write = watched.writes[-1]
    assert (write.event_type, write.payload) == ("tool_executed", {"amount": "25.10"})
    assert (write.status, write.stored, watched.errors[0][1]) == (None, False, False)

"""The platform, through the real SDK."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from sakshi import SakshiBlocked, SakshiClient, SakshiEnforcementUnavailable, SakshiSyncReviewRequired

from pytest_loopgrid import Harness

URL = "http://127.0.0.1:0"
OWNER = {"owner_name": "Lending", "owner_email": "lending@example.com"}


def outcome(client, stakes=50, agent="loans", **options):
    return client.enforce(agent, "approve", stakes=stakes, raise_on_hold=False, **options).outcome


def record(client, agent="loans", ref=None, **action):
    with client.witness(agent, client_ref=ref) as session:
        session.action(**action)


def test_the_fixture_is_the_harnesss_witness(loopgrid, loopgrid_witness):
    assert loopgrid_witness is loopgrid.witness


def test_registration_is_idempotent_by_name(witness, client):
    first = client.register("loans", **OWNER, autonomy_tier="L2")
    assert client.register("loans", **OWNER) == first != client.register("cards", **OWNER)
    assert [(agent["name"], agent["autonomy_tier"]) for agent in witness.agents] == [("loans", "L2"), ("cards", "L0")]


def test_an_agents_name_and_an_id_from_an_earlier_test_are_one_agent():
    with Harness(seed=1):
        client = SakshiClient(URL)
        agent = client.register("loans", **OWNER)
    with Harness(seed=2) as harness:
        harness.witness.envelope("loans", "approve", auto_up_to=100)
        assert outcome(client, agent=agent) == "auto"
        harness.witness.halt(agent)
        assert outcome(client) == "block"


def test_records_are_chained_and_idempotent_by_client_ref(witness, client):
    for number, (agent, ref) in enumerate([("loans", "A"), ("loans", "A"), ("cards", "A"), *[("loans", None)] * 2]):
        record(client, agent, ref, number=number)
    records = witness.records
    assert [each["action"]["number"] for each in records] == [0, 2, 3, 4]
    assert records[1]["previous_hash"] == records[0]["chain_hash"]
    assert witness.chain.signer.signed(records[1]["chain_hash"], records[1]["signature"])
    records[0]["action"].clear()
    assert witness.records[0]["action"] == {"number": 0}


def test_the_same_seed_gives_the_same_records():
    def records(seed):
        with Harness(seed) as harness:
            record(SakshiClient(URL), pan="ABCPE1234F")
            return harness.witness.records

    assert records(1) == records(1) != records(2)


@pytest.mark.parametrize(("ref", "count"), [("A", 1), (None, 2)])
def test_a_lost_reply_doubles_only_a_record_without_a_client_ref(witness, client, ref, count):
    witness.fail("record", "lost_reply")
    record(client, ref=ref)
    assert len(witness.records) == count


def test_retries_do_not_sleep(witness, client, monkeypatch):
    monkeypatch.setattr(time, "sleep", pytest.fail)
    witness.fail("record", "refused")
    witness.fail("record", "timeout", occurrence=2)
    record(client)
    assert len(witness.records) == 1


@pytest.mark.parametrize(
    ("stakes", "expected"),
    [
        *[(0, "auto"), (100, "auto"), (100.01, "sync_review"), (1000, "sync_review"), (1000.01, "block")],
        *[(None, "sync_review"), (-5, "sync_review")],
    ],
)
def test_an_envelopes_limits(witness, client, stakes, expected):
    witness.envelope("loans", "approve", auto_up_to=100, block_above=1000)
    assert outcome(client, stakes) == expected


@pytest.mark.parametrize("expected", ["auto", "async_review", "sync_review", "block"])
def test_each_outcome_can_be_configured(witness, client, expected):
    witness.envelope("loans", "approve", auto_up_to=10, otherwise=expected)
    assert outcome(client) == witness.evaluations[0]["outcome"] == expected
    assert [item["kind"] for item in witness.queue] == [expected] * expected.endswith("review")


def test_a_limit_may_be_infinite(witness, client):
    witness.envelope("loans", "approve", auto_up_to=float("inf"), block_above=float("inf"))
    assert outcome(client, 10**30) == "auto"


def test_no_envelope_means_review(witness, client):
    witness.envelope("cards", "approve", otherwise="auto")
    witness.envelope("loans", "decline", otherwise="auto")
    with pytest.raises(SakshiSyncReviewRequired):
        client.enforce("loans", "approve", stakes=1)


def test_a_new_envelope_is_the_next_version(witness, client):
    witness.envelope("loans", "approve")
    witness.envelope("loans", "approve", auto_up_to=5)
    verdict = client.enforce("loans", "approve", stakes=5)
    assert (verdict.envelope_version, verdict.matched_rule) == (2, "auto_up_to")


@pytest.mark.parametrize("stakes", ["a lot", True, Decimal(5), float("nan")])
def test_stakes_that_are_no_json_number_get_no_verdict(witness, client, stakes):
    witness.envelope("loans", "approve", otherwise="auto")
    with pytest.raises(SakshiEnforcementUnavailable):
        outcome(client, stakes)


def test_an_approval_is_redeemed_once_and_only_by_the_same_request(harness, witness, client):
    harness.reviewer.approves()
    outcome(client, client_ref="A")
    assert (harness.reviewer.answer_queue(), witness.queue) == ([True], [])
    assert outcome(client, 51, client_ref="A") == outcome(client, client_ref="B") == "sync_review"
    assert [outcome(client, client_ref="A") for _ in range(2)] == ["auto", "sync_review"]


def test_an_item_waits_until_it_is_answered(harness, witness, client):
    harness.reviewer.script(TimeoutError(), False)
    outcome(client)
    with pytest.raises(TimeoutError):
        harness.reviewer.answer_queue()
    assert harness.reviewer.answer_queue() == [False]
    assert outcome(client) == "sync_review"


def test_a_handoff_joins_the_queue(harness, witness, client):
    reply = client.request_human_handoff("loans", client_ref="A", reason="asked for a person")
    assert witness.handoffs == [reply]
    assert [(item["kind"], item["reason"]) for item in witness.queue] == [("handoff", "asked for a person")]
    harness.reviewer.approves()
    assert (harness.reviewer.answer_queue(), witness.queue) == ([True], [])
    witness.fail("handoff")
    with pytest.raises(httpx.HTTPStatusError, match="503"):
        client.request_human_handoff("loans")


def test_the_kill_switch_takes_effect_at_once_on_one_agent(witness, client):
    for agent in "loans", "cards":
        witness.envelope(agent, "approve", otherwise="auto")
    assert outcome(client) == "auto"
    witness.halt("loans")
    assert (outcome(client), outcome(client, agent="cards")) == ("block", "auto")
    witness.resume("loans")
    assert outcome(client) == "auto"


def test_safe_mode_parks_what_was_allowed_and_loosens_nothing(witness, client):
    witness.envelope("loans", "approve", auto_up_to=100, block_above=1000)
    witness.halt("loans", safe_mode=True)
    assert (outcome(client), outcome(client, 5000)) == ("sync_review", "block")


@pytest.mark.parametrize(("interval", "words"), [(5, "blocked by rule"), (0, "halted by")])
def test_a_drill_blocks_and_says_so(witness, interval, words):
    witness.halt("loans", drill=True)
    with pytest.raises(SakshiBlocked, match=rf"{words} '?kill switch \(drill\)"):
        SakshiClient(URL, kill_poll_interval=interval).enforce("loans", "approve")


def test_the_poll_starts_with_the_first_enforce(witness):
    client = SakshiClient(URL, kill_poll_interval=0.01)
    witness.halt("loans")
    time.sleep(0.02)
    assert outcome(client) == "block"
    time.sleep(0.02)
    with pytest.raises(SakshiBlocked, match="halted by kill switch"):
        outcome(client)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda w: w.envelope("a", "b", auto_up_to=9, block_above=1), "cannot be above"),
        (lambda w: w.envelope("a", "b", auto_up_to="lots"), "auto_up_to is an amount"),
        (lambda w: w.envelope("a", "b", otherwise="allow"), "Choose from auto"),
        (lambda w: w.fail("enforce"), "Choose from register"),
        (lambda w: w.fail("record", "unknown_outcome"), "Choose from refused"),
        (lambda w: w.fail("record", occurrence=0), "counts from 1"),
        (lambda w: w.resume("a"), "not halted"),
    ],
)
def test_a_mistake_in_the_set_up_is_named(witness, mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake(witness)


def test_step_assertions_fail_with_what_there_is(witness, client):
    with pytest.raises(AssertionError, match="There is no record"):
        witness.assert_step("llm_call")
    with client.witness("loans") as session:
        for name in "crew_start", "agent_step", "task_step":
            session.step(name)
        session.step("tool_call", tool="loan_approve", status="error")
    witness.assert_step("tool_call", tool="loan.approve", times=1)
    witness.assert_step("llm_call", times=0)
    with pytest.raises(AssertionError, match=r"found 0. The records have: tool_call\(status='error'\)"):
        witness.assert_step("tool_call", status="ok")
    with pytest.raises(AssertionError, match="crew_end"):
        witness.assert_brackets()


def test_threads_share_one_sound_chain(witness, client):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: record(client, ref=str(number % 50)), range(200)))
    assert (len(witness.records), witness.chain_failures()) == (50, [])


def test_a_client_from_before_the_harness_reaches_the_innermost_one():
    client = SakshiClient(URL)
    with Harness() as outer:
        with Harness() as inner:
            record(client, ref="inner")
        record(client, ref="outer")
    client.close()
    assert [[each["client_ref"] for each in one.witness.records] for one in (inner, outer)] == [["inner"], ["outer"]]


def test_a_client_starts_no_thread_and_fails_once_closed(harness):
    threads = set(threading.enumerate())
    client = SakshiClient(URL)
    record(client)
    outcome(client)
    client.flush()
    assert set(threading.enumerate()) <= threads
    client.close()
    with pytest.raises(SakshiEnforcementUnavailable, match="closed"):
        outcome(client)


def test_a_client_that_outlives_the_harness_is_an_ordinary_one():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.headers["Authorization"], body["client_ref"]))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        with Harness():
            client = SakshiClient(f"http://127.0.0.1:{server.server_port}", "sks_test")
            record(client, ref="during")
        record(client, ref="after")
        server.timeout = 10
        server.handle_request()
        client.close()
    assert received == [("Bearer sks_test", "after")]


def test_the_sdk_is_loaded_only_by_the_app_and_is_then_intercepted():
    script = f"""
import sys
from pytest_loopgrid import Harness
with Harness() as harness:
    harness.run(lambda: None)
    assert not {{"sakshi", "pytest_loopgrid.standins.witness.platform"}} & set(sys.modules)
    from sakshi.client import SakshiClient
    SakshiClient({URL!r}).request_human_handoff("loans")
    assert harness.witness.handoffs
"""
    subprocess.run([sys.executable, "-c", script], check=True)

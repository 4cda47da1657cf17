"""Threads, bad bodies and random use never give a 500 or a broken chain."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from core.replay import hashes_ok
from core.support import Watched, decide, http
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, invariant, multiple, rule

from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.core.rules.lifecycle import EVENT_TYPES
from pytest_loopgrid.standins.core.settings import MAX_BODY_DEPTH

JSON = {"content-type": "application/json"}


def test_sixteen_threads_make_one_chain():
    core = Core()
    client, watched = core.client(), Watched(core)
    decisions = [decide(client) for _ in range(4)]

    def append(thread):
        for number in range(625):
            client.model_completed(decisions[thread % 4], {"number": number})

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(append, range(16)))

    verified = client.verify_workspace()
    assert (verified["valid"], verified["total_ledger_events"]) == (True, 10_004)
    assert [write.seq for write in watched.writes] == list(range(1, 10_005))


def nested(depth):
    """A valid request of this depth."""
    return b'{"decision_type":"a","input":' + b'{"a":' * (depth - 1) + b"1" + b"}" * depth


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        pytest.param(b" " * 2_000_001, 413, "larger than 2,000,000 bytes", id="oversized"),
        pytest.param(nested(MAX_BODY_DEPTH + 1), 422, "levels deep", id="deep"),
        pytest.param(nested(300_000), 422, "levels deep", id="very deep"),
        pytest.param(b"[" * 1_000_000, 422, "levels deep", id="brackets"),
        pytest.param(b'{"decision_type":"a"', 422, "not JSON", id="cut short"),
        pytest.param(b'{"decision_type":"\xff"}', 400, "utf-8", id="not UTF-8"),
        pytest.param(b'{"decision_type":"a","input":{"n":' + b"9" * 10**6 + b"}}", 400, "digits", id="long number"),
        pytest.param(b'{"decision_type":"\\ud800"}', 422, "decision_type holds a lone surrogate", id="surrogate"),
        pytest.param(b'{"decision_type":"a","input":{"\\ud800":1}}', 422, "lone surrogate", id="surrogate key"),
    ],
)
def test_a_bad_body_gets_a_clear_refusal_and_stores_nothing(body, status, words):
    core = Core()
    watched = Watched(core)

    response = http(core).post("/api/v1/decisions", content=body, headers=JSON)

    assert response.status_code == status
    assert words in response.text
    assert core.client().verify_workspace()["total_ledger_events"] == 0
    assert [(write.status, write.stored) for write in watched.writes] == [(status, False)]


def test_a_long_list_of_errors_is_cut_short():
    spans = [{"trace_id": "t", "span_id": "s", "name": "n"}] * 250 + [1] * 500_000

    errors = http(Core()).post("/api/v1/ingest/otel", json={"spans": spans}).json()["detail"]

    assert [error["loc"] for error in errors] == [["body", "spans", index] for index in range(250, 300)]


@pytest.mark.parametrize("mode", ["full", "redacted"])
def test_the_deepest_body_that_is_taken_can_be_read_and_exported(mode):
    core = Core()
    client = core.client()
    decision = client.record_decision(**json.loads(nested(MAX_BODY_DEPTH)), privacy_mode=mode)["decision_id"]

    assert hashes_ok(client.get_decision(decision))
    assert zipfile.is_zipfile(io.BytesIO(client.export_evidence(decision)))


FIELDS = "id name decision amount limit_usd version type field hard_limit auto_approve_max human_approval_threshold"
INGEST_FIELDS = "method params error service.name gen_ai.agent.name"
WORDS = st.sampled_from(f"{FIELDS} {INGEST_FIELDS} blocked human_approval_required tools/call nan".split())
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.sampled_from(["", "\ud800", 10**400])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner), max_leaves=3)
OBJECTS = st.dictionaries(WORDS, VALUES, max_size=3)
MODES = st.sampled_from([None, "full", "redacted", "proof_only"])
KEYS = st.sampled_from([None, None, "", "a", "b"])
WORKSPACES = st.sampled_from(["default", "blue"])


class RandomUse(RuleBasedStateMachine):
    decisions = Bundle("decisions")

    def __init__(self):
        super().__init__()
        self.core = Core()
        self.http, self.watched = http(self.core), Watched(self.core)

    def send(self, method, path, body=None):
        before = len(self.watched.writes)
        response = self.http.request(method, "/api/v1" + path, content=json.dumps(body), headers=JSON)
        assert response.status_code < 500
        assert response.is_success or not any(write.stored for write in self.watched.writes[before:])
        return response

    @initialize(target=decisions)
    def start(self):
        return decide(self.core.client())

    @rule(target=decisions, workspace=WORKSPACES, agent=OBJECTS, action=OBJECTS, mode=MODES, key=KEYS)
    def record(self, workspace, agent, action, mode, key):
        body = {"agent": agent, "proposed_action": action, "privacy_mode": mode, "idempotency_key": key}
        response = self.send("POST", "/decisions", {"decision_type": "refund", "workspace_id": workspace, **body})
        return response.json()["decision_id"] if response.is_success else multiple()

    @rule(decision=decisions, event_type=st.sampled_from(EVENT_TYPES), payload=OBJECTS, mode=MODES, key=KEYS)
    def append(self, decision, event_type, payload, mode, key):
        body = {"event_type": event_type, "payload": payload, "privacy_mode": mode, "idempotency_key": key}
        self.send("POST", f"/decisions/{decision}/events", body)

    @rule(decision=decisions, verdict=st.just("human_approval_required") | VALUES, rest=OBJECTS)
    def judge(self, decision, verdict, rest):
        self.append(decision, "policy_evaluated", rest | {"decision": verdict}, None, None)

    @rule(decision=decisions, route=st.sampled_from(["review", "replay", "payload/erase"]), threshold=SCALARS)
    def act(self, decision, route, threshold):
        body = {"action": "approve", "reviewer": "reviewer", "policy_threshold": threshold}
        self.send("POST", f"/decisions/{decision}/{route}", body)

    @rule(decision=decisions)
    def read(self, decision):
        assert hashes_ok(self.send("GET", f"/decisions/{decision}").raise_for_status().json())
        for route in ("verify", "evidence", "evidence?include_payloads=false", "payload-status"):
            self.send("GET", f"/decisions/{decision}/{route}").raise_for_status()

    @rule(workspace=WORKSPACES, fields=st.lists(WORDS | st.sampled_from(["agent", "model"]), max_size=3), mode=MODES)
    def administer(self, workspace, fields, mode):
        self.send("PATCH", f"/workspaces/{workspace}", {"redaction_fields": fields, "privacy_mode": mode})
        for route in ("checkpoint", "retention/run", "keys"):
            self.send("POST", f"/workspaces/{workspace}/{route}", {}).raise_for_status()
        for route in ("decisions", "reviews", "integrity/verify"):
            self.send("GET", f"/{route}?workspace_id={workspace}").raise_for_status()

    @rule(version=WORDS, terms=OBJECTS, amount=SCALARS, limit=VALUES)
    def evaluate(self, version, terms, amount, limit):
        policy = {"policy_id": "p", "name": "p", "version": version, "rule": {"type": "amount_threshold", **terms}}
        self.send("POST", "/workspaces/default/policies", policy)
        asked = {"policy_id": "p", "proposed_action": {"amount": amount}, "authority": {"limit_usd": limit}}
        self.send("POST", "/workspaces/default/policies/evaluate", asked)

    @rule(first=OBJECTS, second=st.none() | OBJECTS, trace=WORDS)
    def ingest(self, first, second, trace):
        self.send("POST", "/ingest/mcp", {"request": first, "response": second})
        span = {"trace_id": trace, "span_id": "s", "name": "n", "attributes": first}
        self.send("POST", "/ingest/otel", {"spans": [span]})

    @rule(route=st.sampled_from(["/decisions", "/workspaces", "/ingest/otel", "/ingest/mcp"]), body=VALUES)
    def send_anything(self, route, body):
        self.send("POST", route, body)

    @invariant()
    def the_chains_verify_and_hold_what_the_watcher_saw_stored(self):
        assert self.core.chain_failures() == []
        held = [self.core.client(workspace_id=name).verify_workspace() for name in ("default", "blue")]
        assert sum(each["total_ledger_events"] for each in held) == sum(write.stored for write in self.watched.writes)


TestRandomUse = RandomUse.TestCase
TestRandomUse.settings = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

"""A real Core as the backend, played here by a served one."""

import io
from contextlib import closing
from datetime import timedelta

import pytest
from core.support import Watched, decide, event_types, gate, http, pay, status_of
from loopgrid import LoopGrid
from loopgrid_verify import verify_bundle

from pytest_loopgrid.standins import Branch
from pytest_loopgrid.standins.core import Core
from pytest_loopgrid.standins.core.remote import server


@pytest.fixture
def real():
    return Core()


@pytest.fixture(params=["with a key", "with none"])
def remote(real, request):
    key = real.issue_key("admin") if request.param == "with a key" else None
    with real.serve() as url, closing(Core.remote(url, key)) as core:
        yield core


def sizes(real):
    """The number of events in each workspace, oldest first."""
    names = [workspace["workspace_id"] for workspace in http(real).get("/api/v1/workspaces").json()]
    return [real.client(workspace_id=name).verify_workspace()["total_ledger_events"] for name in names]


def test_evidence_goes_to_a_new_workspace_with_the_same_policies_and_settings(real, remote):
    strict = {"policy_id": "refund-policy", "name": "Strict", "version": "18", "rule": {"type": "amount_threshold"}}
    http(real).post("/api/v1/workspaces/default/policies", json=strict)
    http(real).patch("/api/v1/workspaces/default", json={"privacy_mode": "redacted"})

    with remote.intercepting():
        app = LoopGrid("http://nowhere.test", api_key="lg_live_made_up")
        decision = pay(app)
        assert [(policy["version"], policy["active"]) for policy in app.policies()] == [("18", True), ("17.3", False)]
        assert [(each["decision_id"], each["privacy_mode"]) for each in app.list_decisions()] == [
            (decision, "redacted")
        ]

    assert sizes(real) == [0, 5]
    assert remote.key_id == real.key_id
    assert verify_bundle(io.BytesIO(remote.inspector.export_evidence(decision)), expected_key_id=remote.key_id)["valid"]


def test_no_request_reaches_an_existing_chain(real, remote):
    theirs = gate(real.client())
    before, client = real.client().get_decision(theirs), remote.client()

    assert status_of(client.human_approved, theirs, "reviewer") == status_of(client.erase_payload, theirs) == 404
    assert status_of(decide, client, workspace_id=None) == 422
    assert http(remote).post("/v1/traces", json={}).status_code == 501
    assert client.reviews() == []
    decide(client, workspace_id="")
    http(remote).post("/api/v1/decisions", json={"decision_type": "refund"}).raise_for_status()
    client.ingest_mcp({"method": "ping"})
    decide(remote.client(workspace_id="blue"))

    assert real.client().get_decision(theirs) == before
    assert sizes(real) == [2, 4, 1]


def test_each_branch_has_its_own_workspace(real, remote):
    client = remote.client()
    policy = {"policy_id": "own", "name": "The test's own", "version": "1", "rule": {}}
    http(remote).post("/api/v1/workspaces/default/policies", json=policy).raise_for_status()

    for name in ("one", "two"):
        with remote.branch(Branch(name)):
            decision, inspector = pay(client, idempotency_key="k"), remote.inspector
            assert client.policies()[0]["policy_id"] == "own"

    assert sizes(real) == [0, 0, 5, 5]
    assert len(event_types(inspector, decision)) == 5
    assert client.list_decisions() == []


def test_a_broken_chain_and_a_harmful_input_are_reported(real, remote):
    watched, _ = Watched(remote), Watched(real)
    decide(remote.client(), agent={"id": 7})
    assert remote.chain_failures() == []

    real.tamper("decision_created")

    assert "content_hash_mismatch" in remote.chain_failures()[0]
    assert watched.breaks[0].startswith("agent.id is 7")


def test_keys_that_the_test_issues_are_checked(remote):
    with remote.intercepting():
        decide(remote.client(api_key=remote.issue_key("ingest")))

        assert status_of(decide, remote.client(api_key="lg_live_made_up")) == 401


def test_the_rate_limit_is_waited_out(monkeypatch):
    real = Core(ingest_rate_limit_per_minute=2, admin_rate_limit_per_minute=1)
    monkeypatch.setattr(server, "sleep", lambda seconds: real.advance(timedelta(seconds=seconds)))

    with real.serve() as url, closing(Core.remote(url)) as remote:
        pay(remote.client())

    assert sizes(real) == [0, 5]


def test_a_key_that_cannot_set_up_a_workspace_gives_a_clear_error(real):
    key = real.issue_key("ingest", "read")

    with real.serve() as url, closing(Core.remote(url, key)) as remote:
        with pytest.raises(RuntimeError, match=r"401 to POST /api/v1/workspaces.*'admin'") as error:
            decide(remote.client())

        assert key not in str(error.value)
        assert sizes(real) == [0]


def test_a_core_that_keeps_tests_out_of_the_new_workspace_gets_no_evidence():
    real = Core(require_user_auth=True)

    with real.serve() as url, closing(Core.remote(url, real.issue_key("admin"))) as remote:
        with pytest.raises(RuntimeError, match="require_user_auth"):
            decide(remote.client())

        assert real.inspector.verify_workspace()["total_ledger_events"] == 0


def test_what_a_real_core_cannot_do_is_refused(remote):
    with pytest.raises(RuntimeError, match="only on the in-memory Core"):
        remote.tamper("decision_created")
    with pytest.raises(ValueError, match="needs http:// or https://"):
        Core.remote("localhost:8000")

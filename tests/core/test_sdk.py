"""The official SDK in-process: interception, credentials, and the same results as over a socket."""

import copy
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import httpx
import pytest
from core.support import Watched, decide, gate, http, pay, status_of
from loopgrid import LoopGrid

from pytest_loopgrid.standins.core import Core

NOWHERE = "http://nowhere.test"

LOOP = {}
LOOP["self"] = LOOP


def count(core):
    return core.inspector.verify_workspace()["total_ledger_events"]


def test_interception_nests_and_is_undone():
    original, client = LoopGrid._request, LoopGrid(NOWHERE, api_key="lg_live_made_up")
    outer, inner, apart = Core(), Core(), Core()

    with outer.intercepting():
        decide(client)
        with inner.intercepting():
            decide(client)
            decide(copy.deepcopy(apart.client()))
        decide(client)

    assert (count(outer), count(inner), count(apart)) == (2, 1, 1)
    assert LoopGrid._request is original


def test_a_client_of_a_served_core_reaches_it_while_another_intercepts():
    core, served = Core(), Core()

    with core.intercepting(), served.serve() as url, core.serve() as own_url:
        decide(LoopGrid(url))
        decide(LoopGrid(own_url, api_key="lg_live_made_up"))

    assert (count(core), count(served)) == (1, 1)


def test_keys_count_once_the_test_has_issued_one():
    core = Core()
    assert status_of(decide, core.client(api_key="lg_live_made_up")) == 401

    with core.intercepting():
        key = core.issue_key("ingest")
        decision = decide(LoopGrid(NOWHERE, api_key=key))

        assert status_of(decide, LoopGrid(NOWHERE, api_key="lg_live_made_up")) == 401
        assert status_of(LoopGrid(NOWHERE, api_key=key).get_decision, decision) == 401
        assert status_of(decide, LoopGrid(NOWHERE, api_key=key, workspace_id="other")) == 403


def test_the_inspector_passes_by_credentials_limits_faults_and_watchers():
    core = Core(require_user_auth=True, ingest_rate_limit_per_minute=1)
    with core.intercepting():
        assert status_of(decide, LoopGrid(NOWHERE)) == 401
    watched = Watched(core)
    core.fail("decision_created", "outage")

    pay(core.inspector)

    assert (count(core), watched.writes, len(core.injector.unplayed())) == (5, [], 1)


def outcome(call):
    try:
        return call()
    except httpx.HTTPStatusError as error:
        return error.response.status_code, error.response.json(), str(error).split(" for url")[0]
    except (TypeError, ValueError, httpx.InvalidURL) as error:
        return type(error), str(error).partition(" at position")[0]


def test_the_sdk_gives_in_process_what_it_gives_over_a_socket():
    odd = [Decimal(1), date(2026, 1, 1), {1}, b"x", float("nan"), "\ud800", LOOP, {(1,): 1}]
    odd += [(1, 2), {1: "a", None: "b"}, 10**40, -(10**4299), 1e16, -0.0, "é\u2028"]

    def results(client):
        decision = decide(client)
        calls = [lambda value=value: client.model_completed(decision, {"value": value}) for value in odd]
        calls += [lambda name=name: client.get_decision(name) for name in (decision, "a b", "é", "a#b", "a\n")]
        return repr([outcome(call) for call in calls])

    with Core().serve() as url:
        assert results(Core().client()) == results(LoopGrid(url))


def scramble(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            scramble(item)
        value.clear()


@pytest.mark.parametrize("mode", ["full", "redacted", "proof_only"])
def test_no_caller_can_change_what_is_stored_or_watched(mode):
    core = Core()
    client, watched = core.client(), Watched(core)
    decision, payload = gate(client, privacy_mode=mode), {"items": [{"sku": 1}]}
    answers = [payload, client.model_completed(decision, payload), client.replay(decision), client.checkpoint()]
    before, writes = copy.deepcopy((client.get_decision(decision), watched.writes))

    scramble([*answers, client.get_decision(decision), client.list_decisions(), client.reviews(), client.policies()])
    assert watched.writes == writes
    scramble([[write.payload, write.event] for write in watched.writes])

    assert client.get_decision(decision) == before
    assert client.policies()[0]["rule"]["hard_limit"] == 1500


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"enforce_lifecyle": False}, "no setting 'enforce_lifecyle'. Its settings are enforce_lifecycle"),
        ({"enforce_lifecycle": "false"}, "must be True or False"),
        ({"admin_rate_limit_per_minute": 0}, "whole number from 1"),
        ({"seed": "1"}, "seed must be a whole number"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Core(**settings)


def test_time_ends_retention_keys_and_rate_limits():
    core = Core(ingest_rate_limit_per_minute=1)
    key = http(core).post("/api/v1/workspaces/default/keys", json={"expires_in_days": 90}).json()["api_key"]
    client = core.client()
    decision = decide(client)
    assert status_of(decide, client) == 429

    core.advance(timedelta(days=89))
    decide(client)
    assert client.run_retention()["erased_payloads"] == 0
    assert core.client(api_key=key).get_decision(decision)["summary"]["decision_type"] == "refund"

    core.advance(timedelta(days=1))
    assert client.run_retention()["erased_payloads"] == 1
    assert client.payload_status(decision)["events"][0]["payload"]["erasure_reason"] == "retention_expired"
    assert status_of(core.client(api_key=key).get_decision, decision) == 401


def test_the_info_routes_describe_a_test_core():
    core = Core(enforce_lifecycle=False, require_user_auth=True)
    info = core.client().system_info()

    assert (info["database"], info["signer"]["key_id"]) == ("in-memory", core.key_id)
    assert not info["lifecycle"]["enforced"]
    assert info["deployment_security"]["human_auth_required"]
    assert not core.client().pilot_readiness()["production_ready"]


@pytest.mark.parametrize(
    "path", ["/metrics", "/v1/traces", "/api/v1/audit_log", "/api/v1/mcp-proxy", "/api/v1/decisions/dec_1/report"]
)
def test_a_route_that_is_left_out_says_so(path):
    response = http(Core()).post(path)

    assert response.status_code == 501
    assert "not implemented" in response.json()["detail"]


def test_core_loads_neither_a_server_nor_the_harness():
    script = (
        "import sys; from pytest_loopgrid.standins.core import Core; Core().client().readiness(); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    parts = {name.split(".")[1] for name in loaded if name.startswith("pytest_loopgrid.")}
    assert parts == {
        "bridges",
        "faults",
        "standins",
        "timeline",
    }
    assert not {"uvicorn", "pytest"} & set(loaded)


def test_a_watcher_hears_each_verdict_that_core_gives():
    core, verdicts = Core(), []
    core.watch(on_verdict=verdicts.append)
    client = core.client()
    policy_id = client.policies()[0]["policy_id"]
    answer = client.evaluate_policy(policy_id, {"amount": 5})
    assert [(each.policy_id, each.action, each.verdict) for each in verdicts] == [
        (policy_id, {"amount": 5}, answer["decision"])
    ]

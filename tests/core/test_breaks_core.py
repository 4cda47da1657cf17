"""Inputs that crash or corrupt the real Core are named, and do no harm here."""

import pytest
from core.replay import exchange, fill, pick
from core.support import ACTION, Watched, decide, http, recordings, status_of

from pytest_loopgrid.standins.core import Core

FIELDS = {
    "crash_bad_values": ["input.v", "input.v", "input.v", "agent.id", "proposed_action.amount", "payload"],
    "crash_empty_idempotency_key": ["idempotency_key"] * 2,
    "crash_list_after_erase": ["decision_type"] * 2,
    "crash_unreadable_verdict": ["payload.decision"] * 2,
    "decision_agent_id_breaks_chain": ["agent.id"] * 2,
}


@pytest.mark.parametrize("case", recordings("breaks-core"), ids=lambda case: case["name"])
def test_a_recorded_breakage_is_reported_and_not_reproduced(case):
    core, bound = Core(), {}
    client, watched = http(core), Watched(core)

    for step in case["steps"]:
        got = exchange(fill(step["request"], bound), client, [], None)
        bound |= {name: pick(got["json"], path) for name, path in step.get("bind", {}).items()}
        assert got["status"] == 200 or (got["status"] < 500 and step["response"]["status"] == 500)
        assert "hashes_ok" not in got

    assert [message.split()[0] for message in watched.breaks] == FIELDS[case["name"]]
    assert all("the real Core would" in message for message in watched.breaks)
    assert core.chain_failures() == []


def test_a_core_that_nobody_watches_warns_of_what_it_accepts():
    with pytest.warns(RuntimeWarning, match="breaks-core: agent.id is 7"):
        decide(Core().client(), agent={"id": 7})


def test_a_bad_span_stores_none_of_its_batch():
    core = Core()
    client, watched = core.client(), Watched(core)
    span = {"trace_id": "t", "span_id": "s", "name": "chat"}

    assert status_of(client.ingest_otel, [span, span | {"attributes": {"service.name": 5}}]) == 422
    assert client.list_decisions() == []
    assert watched.breaks[0].startswith("service_name")


def test_a_rule_that_is_no_number_is_named():
    core = Core()
    watched = Watched(core)
    rule = {"type": "amount_threshold", "hard_limit": "plenty"}
    http(core).post(
        "/api/v1/workspaces/default/policies", json={"policy_id": "p", "name": "p", "version": "1", "rule": rule}
    )

    assert status_of(core.client().evaluate_policy, "p", ACTION) == 422
    assert watched.breaks[0].startswith("rule.hard_limit is 'plenty'")

"""Seeds, salt and branches."""

from core.support import decide, event_types, gate, http, pay, status_of

from pytest_loopgrid.standins import Branch
from pytest_loopgrid.standins.core import Core


def test_the_seed_gives_the_key_and_salt_changes_only_decision_ids():
    plain, salted = Core(), Core()
    salted.salt("test_one")
    first, second = (core.client().record_decision(decision_type="refund") for core in (plain, salted))

    assert plain.key_id == salted.key_id != Core(seed=1).key_id
    assert first["decision_id"] != second["decision_id"]
    assert first["event"]["event_id"] == second["event"]["event_id"]


def test_a_branch_starts_from_the_present_and_leaves_no_trace():
    core = Core()
    client, transport = core.client(), http(core)
    decision = gate(client)
    core.fail("human_approved")
    before = client.get_decision(decision)

    for name in ("one", "two"):
        with core.injector.branch(), core.branch(Branch(name)):
            assert status_of(client.human_approved, decision, "reviewer") == 503
            client.human_approved(decision, "reviewer", idempotency_key="k")
            client.erase_payload(decision)
            client.checkpoint()
            core.issue_key()
            core.tamper("policy_evaluated", "drop")
            transport.patch("/api/v1/workspaces/default", json={"privacy_mode": "redacted"}).raise_for_status()
            policy = {"policy_id": "refund-policy", "name": "n", "version": "2", "rule": {}}
            transport.post("/api/v1/workspaces/default/policies", json=policy).raise_for_status()
            assert core.injector.unplayed() == []
            assert core.chain_failures()

    assert client.get_decision(decision) == before
    assert (len(core.injector.unplayed()), core.chain_failures(), len(client.policies())) == (1, [], 1)
    assert transport.get("/api/v1/workspaces/default/keys").json() == []
    assert client.record_decision(decision_type="refund")["event"]["privacy_mode"] == "full"


def test_a_branchs_inspector_outlives_it_and_never_sees_the_trunks_later_events():
    core = Core()
    client = core.client()
    shared, ids = decide(client), set()
    for name in ("one", "two"):
        with core.injector.branch(), core.branch(Branch(name)):
            own, inspector = pay(client), core.inspector
            ids.add(own)
    client.model_completed(shared, {})

    assert len(ids) == 2
    assert len(event_types(inspector, own)) == 5
    assert event_types(inspector, shared) == ["decision_created"]
    assert status_of(client.get_decision, own) == 404

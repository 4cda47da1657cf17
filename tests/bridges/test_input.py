"""Values that an app or a tool may hand to a bridge."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

from pytest_loopgrid.bridges.payloads import MAX_CAPTURED_BYTES, committed, plain


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agent": {"id": 7}}, "agent.id"),
        ({"authority": {}}, "authority"),
        ({"authority": {"limit_usd": "lots"}}, "limit_usd"),
        ({"authority": {"limit_usd": float("nan")}}, "limit_usd"),
        ({"model": {"provider": "openai"}}, "model.name"),
        ({"proposed_action": {"amount": 25}}, "name its tool"),
        ({"proposed_action": {"tool": "refund", "amount": 25, "arguments": {"amount": 2500}}}, "two values"),
        ({"policy": {"policy_id": "refunds", "decision": "allowed"}}, "policy.decision"),
        ({"policy": {"decision": "auto_allowed"}}, "policy_id or a version"),
        ({"proposed_action": {"tool": "refund", "arguments": "hi"}}, "must be a mapping"),
        ({"proposed_action": {"tool": "refund", "arguments": None}}, "must be a mapping"),
        ({"proposed_action": {"steps": "refund"}}, "list of calls"),
        ({"proposed_action": {"steps": [{"tool": "cancel"}, "refund"]}}, "name its tool"),
        ({"proposed_action": {"steps": [{"tool": "refund", "arguments": [25]}]}}, "must be a mapping"),
        ({"proposed_action": {"amount": 5, "steps": [{"tool": "refund", "amount": 25}]}}, "less than their sum"),
        ({"agent": {"id": "a" * 129}}, "at most 128"),
        ({"policy": {"policy_id": "p" * 129, "decision": "blocked"}}, "at most 128"),
        ({"amount_unit": "euros"}, "amount_unit"),
        ({"max_tool_calls": 0}, "max_tool_calls"),
        ({"max_tool_calls": True}, "max_tool_calls"),
        ({"free_arguments": "note"}, "list of names"),
        ({"idempotency_key": ""}, "idempotency_key"),
    ],
)
def test_a_bad_decision_is_refused_before_anything_is_signed(microsoft_desk, changes, message):
    with pytest.raises(ValueError, match=message):
        microsoft_desk.open(**changes)
    assert microsoft_desk.bridge.client.list_decisions() == []


@pytest.mark.parametrize("name", ["r" * 129, "nul\0"])
def test_an_actor_that_core_cannot_store_does_not_jam_the_outbox(microsoft_desk, name):
    bridge, decision = microsoft_desk.bridge, microsoft_desk.open("human_approval_required")
    with pytest.raises(ValueError, match="reviewer must"):
        bridge.record_human_review(decision, reviewer=name, approved=True)
    with pytest.raises(ValueError, match="observer must"):
        bridge.record_outcome(decision, {"status": "failed"}, observer=name)
    with pytest.raises(ValueError, match="agent_id must"):
        microsoft_desk.new_bridge(agent_id=name)
    bridge.assert_healthy(decision)


def test_values_that_would_crash_core_are_signed_as_text(microsoft_desk):
    microsoft_desk.open(context={"score": float("nan"), "text": "\ud800", "total": Decimal("19.90")})
    assert microsoft_desk.events()[0]["payload"]["context"] == {"score": "nan", "text": "\\ud800", "total": "19.90"}


@dataclass
class Receipt:
    day: date


def test_any_result_has_one_plain_form():
    circular = []
    circular.append(circular)
    assert plain({1: {"b", "a"}, "r": Receipt(date(2027, 1, 2)), "x": b"\xff", "o": object()}) == {
        "1": ["a", "b"],
        "r": {"day": "2027-01-02"},
        "x": "ff",
        "o": "<object>",
    }
    assert plain(circular) == "<list>"


def test_a_result_that_is_an_iterator_is_not_consumed():
    @dataclass
    class Page:
        rows: object

    rows = iter([1, 2])
    assert plain([rows, Page(rows)]) == ["<list_iterator>", {"rows": "<list_iterator>"}]
    assert list(rows) == [1, 2]


def test_content_too_large_for_core_is_only_committed_to():
    assert list(committed("result", "x" * MAX_CAPTURED_BYTES, capture=True)) == ["result_commitment"]


@pytest.mark.parametrize("spelling", ["other/../{}", "{}?x=1", "{}#", ""])
def test_a_decision_id_cannot_change_the_route(microsoft_desk, spelling):
    bridge, decision_id = microsoft_desk.bridge, spelling.format(microsoft_desk.open("blocked"))
    with pytest.raises(ValueError, match="decision_id must be"):
        bridge.record_outcome(decision_id, {"status": "failed"})
    with pytest.raises(ValueError, match="decision_id must be"):
        bridge.get_decision(decision_id)


def test_a_tools_name_may_be_longer_than_an_actors(crew_desk, loopgrid):
    """CrewAI names an MCP server's tools after its whole command line."""
    from crewai.tools import tool

    name = "/a/long/path" * 12 + "_credit"
    loopgrid.sandbox.replace_tool(name)
    crew_desk.open(proposed_action={"tool": name, "arguments": {"amount": 25}})

    @tool(name)
    def credit(amount: int) -> None:
        """Give store credit."""

    with crew_desk.bridge.decision_context(crew_desk.decision):
        credit.run(amount=25)
    (executed,) = crew_desk.events("tool_executed")
    assert executed["payload"]["status"] == "completed"
    assert name in executed["payload"].values()

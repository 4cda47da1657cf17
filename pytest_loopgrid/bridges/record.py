"""Reading a decision back from Core. What cannot be read authorizes nothing."""

from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.bridges.errors import denied
from pytest_loopgrid.bridges.mandate import Mandate
from pytest_loopgrid.bridges.payloads import digest, plain

TERMS = "loopgrid_bridge"
"""The metadata key under which a decision signs its mandate's terms."""

BLOCKING = ("blocked", "block")

_REVIEWS = {"human_approved", "human_rejected", "human_adjudicated"}
_EXECUTIONS = {"tool_executed", "tool_result", "mcp_tool_result"}
_SIGNS_OF_A_RUN = {*_EXECUTIONS, "tool_requested", "mcp_tool_requested", "outcome_observed"}


def verifies(record: Mapping[str, Any]) -> bool:
    return record["verification"]["valid"] is True


def last_review(record: Mapping[str, Any]) -> bool | None:
    """True for a signed approval, False for any other review, None if there is none."""
    reviews = [event for event in record["events"] if event["event_type"] in _REVIEWS]
    if not reviews:
        return None
    return bool(reviews[-1]["event_type"] == "human_approved" and reviews[-1]["payload"].get("approved") is True)


def verdict_of(record: Mapping[str, Any]) -> str | None:
    verdict = (record["summary"].get("policy") or {}).get("decision")
    return verdict if isinstance(verdict, str) else None


def was_refused(record: Mapping[str, Any]) -> bool:
    """Whether the action was blocked or rejected, and has no execution."""
    event_types = _event_types(record)
    return (verdict_of(record) in BLOCKING or "human_rejected" in event_types) and not event_types & _EXECUTIONS


def _event_types(record: Mapping[str, Any]) -> set[str]:
    return {event["event_type"] for event in record["events"]}


def resumable_mandate(decision_id: str, record: Mapping[str, Any], action: Mapping[str, Any] | None) -> Mandate:
    """The mandate in a signed record, if its action cannot have run. `action` stands in for a redacted one."""
    summary, event_types = record["summary"], _event_types(record)
    if not verifies(record):
        raise denied("unreadable_record", "the decision's record does not verify", decision_id)
    if event_types & _SIGNS_OF_A_RUN:
        raise denied("already_attempted", "the decision's action may already have run", decision_id)

    terms = (summary.get("metadata") or {}).get(TERMS)
    hidden_verdict = "policy_evaluated" in event_types and verdict_of(record) is None
    if not isinstance(terms, Mapping) or _is_redacted(terms) or hidden_verdict:
        why = "the record is proof-only, erased or redacted, or this bridge did not open the decision"
        raise denied("unreadable_record", why, decision_id)

    action = summary["proposed_action"] if action is None else plain(action)
    limit_usd = summary["authority"].get("limit_usd")
    if digest([action, limit_usd]) != terms["action_sha256"]:
        why = "the action is not the signed one (if the record redacts it, pass the original as proposed_action)"
        raise denied("unreadable_record", why, decision_id)
    return Mandate(action, limit_usd, terms["max_tool_calls"], terms["free_arguments"])


def _is_redacted(values: Mapping[str, Any]) -> bool:
    return "redacted" in values or any(isinstance(value, Mapping) for value in values.values())


def opens_the_same(event: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    """Whether the event that Core replayed for an idempotency key opened a decision on the terms in `fields`."""
    terms = (event["payload"].get("metadata") or {}).get(TERMS)
    # A proof-only record shows nothing, so there the whole request must be the same.
    whole = {"spec_version": "loopgrid/3.0-draft", "service_name": "ai-agent", "input": {}, **fields}
    return bool(terms == fields["metadata"][TERMS] or event["payload_commitment"] == digest(whole))

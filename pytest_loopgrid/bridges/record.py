"""Reading a decision back from Core. What cannot be read authorizes nothing."""

from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.bridges.connection import CoreConnection, CoreFailure
from pytest_loopgrid.bridges.errors import ActionDenied, denied
from pytest_loopgrid.bridges.mandate import Mandate
from pytest_loopgrid.bridges.payloads import digest, plain

TERMS = "loopgrid_bridge"
"""The metadata key under which a decision signs its mandate's terms."""

BLOCKING = ("blocked", "block")

_REVIEWS = {"human_approved", "human_rejected", "human_adjudicated"}
_EXECUTIONS = {"tool_executed", "tool_result", "mcp_tool_result"}
_TOOL_EVENTS = {*_EXECUTIONS, "tool_requested", "mcp_tool_requested"}


def read(connection: CoreConnection, decision_id: str) -> dict[str, Any]:
    """The decision's record, if it can be had and it verifies."""
    record = connection.record_of(decision_id)
    if isinstance(record, CoreFailure):
        raise unreadable(f"the record could not be read ({record.cause})", decision_id)
    if not _verifies(record):
        raise unreadable("the decision's record does not verify", decision_id)
    return record


def unreadable(why: str, decision_id: str) -> ActionDenied:
    return denied("unreadable_record", why, decision_id)


def _verifies(record: Mapping[str, Any]) -> bool:
    """Core verifies the whole workspace. Damage that is older than the decision, as after a key rotation, is not its.

    Any later damage may be: an event that was deleted or moved shows only as a failure elsewhere.
    """
    verification, events = record["verification"], record["events"]
    failures, start = verification["failures"], events[0]["seq"]
    own = {event["event_id"] for event in events}
    older = [each["seq"] < start and each["event_id"] not in own for each in failures]
    return verification["valid"] is True or (bool(older) and all(older))


def last_review(record: Mapping[str, Any]) -> bool | None:
    """True for a signed approval, False for any other review, None if there is none."""
    reviews = [event for event in record["events"] if event["event_type"] in _REVIEWS]
    if not reviews:
        return None
    last = reviews[-1]
    if last["event_type"] == "human_approved" and "payload_sha256" in last["payload"]:
        raise unreadable("the approval is proof-only or erased", last["decision_id"])
    return bool(last["event_type"] == "human_approved" and last["payload"].get("approved") is True)


def hides_verdict(record: Mapping[str, Any]) -> bool:
    return "policy_evaluated" in _event_types(record) and verdict_of(record) is None


def verdict_of(record: Mapping[str, Any]) -> str | None:
    verdict = (record["summary"].get("policy") or {}).get("decision")
    return verdict if isinstance(verdict, str) else None


def shows_execution(record: Mapping[str, Any]) -> bool:
    return bool(_event_types(record) & _EXECUTIONS)


def awaits_result(record: Mapping[str, Any]) -> bool:
    """Whether a call was requested, and nothing says how it ended."""
    kinds = [event["event_type"] for event in record["events"]]
    return "outcome_observed" not in kinds and kinds.count("tool_requested") > sum(map(kinds.count, _EXECUTIONS))


def _event_types(record: Mapping[str, Any]) -> set[str]:
    return {event["event_type"] for event in record["events"]}


def resumable_mandate(decision_id: str, record: Mapping[str, Any], action: Mapping[str, Any] | None) -> Mandate:
    """The mandate in a signed record, if some of it cannot have run. `action` stands in for a redacted one."""
    summary = record["summary"]
    attempted = {event["payload"].get("step") for event in record["events"] if event["event_type"] in _TOOL_EVENTS}
    may_have_run = denied("already_attempted", "the decision's action may already have run", decision_id)
    if None in attempted or "outcome_observed" in _event_types(record):
        raise may_have_run

    terms = (summary.get("metadata") or {}).get(TERMS)
    if not isinstance(terms, Mapping) or _is_redacted(terms) or hides_verdict(record):
        why = "the record is proof-only, erased or redacted, or this bridge did not open the decision"
        raise unreadable(why, decision_id)

    action = summary["proposed_action"] if action is None else plain(action)
    limit_usd = summary["authority"].get("limit_usd")
    if digest([action, limit_usd]) != terms["action_sha256"]:
        why = "the action is not the signed one (if the record redacts it, pass the original as proposed_action)"
        raise unreadable(why, decision_id)
    money = terms.get("amount_argument"), terms.get("amount_unit", "dollars")
    mandate = Mandate(action, limit_usd, terms["max_tool_calls"], terms["free_arguments"], *money)
    if len(attempted) >= len(mandate.steps):
        raise may_have_run
    return mandate


def _is_redacted(values: Mapping[str, Any]) -> bool:
    return "redacted" in values or any(isinstance(value, Mapping) for value in values.values())


def opens_the_same(event: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    """Whether the event that Core replayed for an idempotency key opened a decision on the terms in `fields`."""
    terms = (event["payload"].get("metadata") or {}).get(TERMS)
    # A proof-only record shows nothing, so there the whole request must be the same.
    whole = {"spec_version": "loopgrid/3.0-draft", "service_name": "ai-agent", "input": {}, **fields}
    return bool(terms == fields["metadata"][TERMS] or event["payload_commitment"] == digest(whole))

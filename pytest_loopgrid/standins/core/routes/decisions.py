"""Recording, reading, reviewing, erasing, replaying and exporting decisions."""

from collections.abc import Mapping
from copy import deepcopy
from itertools import islice
from typing import Any

from pytest_loopgrid.standins.core import views
from pytest_loopgrid.standins.core.appender import Draft
from pytest_loopgrid.standins.core.errors import Conflict, Crash, Refusal
from pytest_loopgrid.standins.core.messages import DECISION, DECISIONS, CoreReply, Doc
from pytest_loopgrid.standins.core.routes.schemas import (
    Erasure,
    Export,
    InWorkspace,
    Listing,
    NewDecision,
    NewEvent,
    Replay,
    ReviewBody,
)
from pytest_loopgrid.standins.core.routes.table import RouteCall, route
from pytest_loopgrid.standins.core.rules import hazards, policy
from pytest_loopgrid.standins.core.rules.coverage import awaits_review, coverage, member
from pytest_loopgrid.standins.core.rules.lifecycle import GATED, REVIEW_OF_ACTION
from pytest_loopgrid.standins.core.settings import EVIDENCE_PROFILE

_REVIEW_QUEUE_REACH = 500


def decision_payload(fields: Mapping[str, Any]) -> Doc:
    """The payload of `decision_created` for these request fields."""
    return {
        "spec_version": f"loopgrid/{EVIDENCE_PROFILE}",
        "decision_type": fields.get("decision_type"),
        "service_name": fields.get("service_name", "ai-agent"),
        **{name: fields.get(name, {}) for name in views.DECISION_OBJECTS},
    }


def review_payload(fields: Mapping[str, Any]) -> Doc:
    approved = fields.get("action") == "approve"
    return {"approved": approved, "reviewer": fields.get("reviewer"), "reason": fields.get("reason", "")}


def opening(new: NewDecision) -> Draft:
    actor, payload = hazards.agent_id(new.agent), decision_payload(vars(new))
    return Draft("decision_created", "agent", actor, payload, new.privacy_mode, new.idempotency_key)


@route("POST", DECISIONS, "ingest", NewDecision)
def record_decision(call: RouteCall, new: NewDecision) -> Doc:
    event, repeated = call.recorder.open_decision(call.workspace_id, opening(new))
    view = views.event(call.store, event)
    return {"decision_id": event.decision_id, "event": view, "idempotent_replay": repeated or None}


@route("POST", DECISION + "/events", "ingest", NewEvent)
def add_event(call: RouteCall, new: NewEvent) -> Doc:
    draft = Draft(new.event_type, new.actor_type, new.actor_id, new.payload, new.privacy_mode, new.idempotency_key)
    return views.event(call.store, call.recorder.append(call.decision, draft))


@route("GET", DECISION, "read")
def get_decision(call: RouteCall, _: None) -> Doc:
    summary, verification = views.summary(call.store, call.decision), verify_decision(call, None)
    return {
        "summary": summary,
        "events": [views.event(call.store, event) for event in call.decision.events],
        "verification": verification,
        "coverage": coverage(summary, chain_valid=verification["valid"]),
    }


@route("GET", DECISIONS, "read", Listing)
def list_decisions(call: RouteCall, listing: Listing) -> list[Doc]:
    summaries = _newest(call, listing.workspace_id, listing.limit)
    if erased := next((summary for summary in summaries if summary["decision_type"] is None), None):
        call.recorder.breaks.append(hazards.LIST_AFTER_ERASURE.format_map(erased))
    return [summary | {"coverage": coverage(summary, chain_valid=True)} for summary in summaries]


def _newest(call: RouteCall, workspace_id: str, limit: int) -> list[Doc]:
    store = call.store
    ids = reversed(store.workspace(workspace_id).decision_ids) if workspace_id else reversed(store.decisions)
    return [views.summary(store, store.decisions[decision_id]) for decision_id in islice(ids, limit)]


@route("GET", DECISION + "/verify", "read")
def verify_decision(call: RouteCall, _: None) -> Doc:
    return views.verification(call.store, call.workspace_id, call.decision)


@route("GET", "/api/v1/reviews", "review", InWorkspace)
def review_queue(call: RouteCall, query: InWorkspace) -> list[Doc]:
    shown = ("decision_id", "decision_type", "created_at", "agent", "policy")
    return [
        {name: summary[name] for name in shown} | {"action": summary["proposed_action"]}
        for summary in _newest(call, query.workspace_id, _REVIEW_QUEUE_REACH)
        if awaits_review(summary)
    ]


@route("POST", DECISION + "/review", "review", ReviewBody)
def review(call: RouteCall, given: ReviewBody) -> Doc:
    summary = views.summary(call.store, call.decision)
    if summary["approval"]:
        raise Refusal(409, "This decision has already been reviewed.")
    if member(summary["policy"], "decision") != GATED:
        raise Refusal(409, "This decision is not waiting for a review.")
    draft = Draft(REVIEW_OF_ACTION[given.action], "human", given.reviewer, review_payload(vars(given)))
    try:
        event = call.recorder.append(call.decision, draft)
    except Conflict:
        raise Crash("payload", "of this decision's earlier review is empty", status=409) from None
    return {"decision_id": event.decision_id, "review": views.event(call.store, event), "state": given.action}


@route("GET", DECISION + "/evidence", "read", Export)
def export_evidence(call: RouteCall, query: Export) -> CoreReply:
    from pytest_loopgrid.standins.core.bundle import export

    disposition = f'attachment; filename="loopgrid-evidence-{call.decision.decision_id}.zip"'
    bundle = export(call.store, call.decision, include_payloads=query.include_payloads)
    return CoreReply(200, bundle, {"content-type": "application/zip", "content-disposition": disposition})


@route("GET", DECISION + "/payload-status", "read")
def payload_status(call: RouteCall, _: None) -> Doc:
    events = [
        {
            "event_id": event.event_id,
            "event_type": event.event_type,
            "privacy_mode": event.privacy_mode,
            "payload": views.event(call.store, event).get(
                "payload_status", {"mode": "not_vaulted", "available": False}
            ),
        }
        for event in call.decision.events
    ]
    return {"decision_id": call.decision.decision_id, "events": events}


@route("POST", DECISION + "/payload/erase", "admin", Erasure)
def erase_payloads(call: RouteCall, erasure: Erasure) -> Doc:
    count = call.store.erase(call.decision.events, erasure.reason)
    payload = {"erased_payload_count": count, "reason": erasure.reason, "proof_preserved": True}
    call.recorder.append(call.decision, Draft("payload_erased", "system", "retention-engine", payload, "redacted"))
    valid = verify_decision(call, None)["valid"]
    return {"decision_id": call.decision.decision_id, "erased_payloads": count, "ledger_integrity_valid": valid}


@route("POST", DECISION + "/replay", "ingest", Replay)
def replay(call: RouteCall, asked: Replay) -> Doc:
    if asked.mode == "live":
        result = {"mode": "live", "status": "unavailable", "reason": "A test Core calls no hosted model."}
    else:
        result = policy.replay(views.summary(call.store, call.decision), asked.policy_threshold)
    payload = {"request": asked.model_dump(), "result": deepcopy(result)}
    call.recorder.append(call.decision, Draft("replay_executed", "system", "replay-engine", payload))
    return result

"""What a request means to append, read from the request alone: it may be invalid, or never reach a backend."""

import json
from typing import Any

from pytest_loopgrid.standins.core.appender import Draft
from pytest_loopgrid.standins.core.errors import Refusal
from pytest_loopgrid.standins.core.messages import DECISION, DECISIONS, CoreRequest, Doc
from pytest_loopgrid.standins.core.routes.decisions import decision_payload, review_payload
from pytest_loopgrid.standins.core.routes.ingest import MCP, OTEL, mcp_drafts, span_drafts
from pytest_loopgrid.standins.core.routes.schemas import McpExchange, Spans
from pytest_loopgrid.standins.core.rules.coverage import member
from pytest_loopgrid.standins.core.rules.lifecycle import REVIEW_OF_ACTION
from pytest_loopgrid.timeline.writes import Write

_UNKNOWN = "unknown"


def attempts(request: CoreRequest) -> list[Write]:
    """The request's writes, as they stand if no reply comes and nothing is stored."""
    if request.method != "POST":
        return []
    return [
        Write(draft.event_type, request.id or None, draft.payload, draft.actor_id, draft.idempotency_key, None, False)
        for draft in _drafts(request.template, _fields(request.body))
    ]


def _fields(body: bytes) -> Doc:
    """The body's fields, or none if it is not a JSON object."""
    try:
        return _object(json.loads(body))
    except (ValueError, RecursionError):
        return {}


def _drafts(template: str, body: Doc) -> list[Draft]:
    key = _text(body.get("idempotency_key"), "") or None
    if template == DECISIONS:
        actor = _text(member(body.get("agent"), "id"), "unknown-agent")
        return [Draft("decision_created", "agent", actor, decision_payload(body), None, key)]
    if template == DECISION + "/events":
        event_type, actor = _text(body.get("event_type"), _UNKNOWN), _text(body.get("actor_id"), "loopgrid")
        return [Draft(event_type, "system", actor, _object(body.get("payload")), None, key)]
    if template == DECISION + "/review":
        event_type = REVIEW_OF_ACTION.get(_text(body.get("action"), ""), _UNKNOWN)
        return [Draft(event_type, "human", _text(body.get("reviewer"), ""), review_payload(body))]
    if template == DECISION + "/replay":
        return [Draft("replay_executed", "system", "replay-engine", {"request": body})]
    if template == DECISION + "/payload/erase":
        return [Draft("payload_erased", "system", "retention-engine", body)]
    try:
        if template == OTEL:
            return span_drafts(Spans.model_validate(body))
        if template == MCP:
            return mcp_drafts(McpExchange.model_validate(body))
    except (ValueError, RecursionError, Refusal):
        return [Draft("decision_created", "agent", "unknown-agent", decision_payload({}))]
    return []


def _text(value: Any, default: str) -> str:
    return value if isinstance(value, str) else default


def _object(value: Any) -> Doc:
    return value if isinstance(value, dict) else {}

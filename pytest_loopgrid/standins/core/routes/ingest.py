"""OpenTelemetry spans and MCP exchanges, turned into ordinary decisions."""

from typing import Any

from pydantic import ValidationError

from pytest_loopgrid.standins.core.appender import Draft
from pytest_loopgrid.standins.core.chain import digest
from pytest_loopgrid.standins.core.errors import Crash
from pytest_loopgrid.standins.core.messages import Doc
from pytest_loopgrid.standins.core.routes.decisions import opening
from pytest_loopgrid.standins.core.routes.schemas import McpExchange, NewDecision, Span, Spans
from pytest_loopgrid.standins.core.routes.table import RouteCall, route
from pytest_loopgrid.standins.core.rules.coverage import member

OTEL, MCP = "/api/v1/ingest/otel", "/api/v1/ingest/mcp"


@route("POST", OTEL, "ingest", Spans)
def ingest_otel(call: RouteCall, batch: Spans) -> Doc:
    drafts = span_drafts(batch)  # All before any is stored, so that a bad span stores nothing.
    ids = [call.recorder.open_decision(call.workspace_id, draft)[0].decision_id for draft in drafts]
    return {"accepted": len(ids), "decision_ids": ids}


@route("POST", MCP, "ingest", McpExchange)
def ingest_mcp(call: RouteCall, exchange: McpExchange) -> Doc:
    first, *rest = mcp_drafts(exchange)
    event, repeated = call.recorder.open_decision(call.workspace_id, first)
    if not repeated:
        for draft in rest:
            call.recorder.append(call.store.decisions[event.decision_id], draft)
    return {"decision_id": event.decision_id, "idempotent_replay": repeated, "protocol": "MCP"}


def span_drafts(batch: Spans) -> list[Draft]:
    return [_span_draft(span, batch.workspace_id) for span in batch.spans]


def _span_draft(span: Span, workspace_id: str) -> Draft:
    attribute = span.attributes.get
    return _opening(
        workspace_id=workspace_id,
        idempotency_key=f"otel:{span.trace_id}:{span.span_id}",
        decision_type=attribute("loopgrid.decision.type", "genai_operation"),
        service_name=attribute("service.name", "otel-service"),
        agent={"id": attribute("gen_ai.agent.name") or attribute("service.name", "unknown-agent")},
        model={
            "provider": attribute("gen_ai.provider.name"),
            "name": attribute("gen_ai.request.model") or attribute("gen_ai.response.model"),
        },
        context={"trace_id": span.trace_id, "span_id": span.span_id, "span_name": span.name},
        input={"prompt": attribute("gen_ai.prompt") or attribute("gen_ai.input.messages")},
        proposed_action={"tool": attribute("gen_ai.tool.name")},
        metadata={"source": "opentelemetry", "capture_source": "otel-mapping", "attributes": span.attributes},
    )


def mcp_drafts(exchange: McpExchange) -> list[Draft]:
    request, response, server = exchange.request, exchange.response, exchange.server_name
    method, params = request.get("method", "unknown"), request.get("params") or {}
    tool = member(params, "name") if method == "tools/call" else method
    first = _opening(
        workspace_id=exchange.workspace_id,
        privacy_mode=exchange.privacy_mode,
        idempotency_key=f"mcp:{exchange.trace_id or digest(request)[:20]}:{request.get('id', 'noid')}",
        decision_type="mcp_tool_call",
        service_name=exchange.service_name,
        agent={"id": exchange.agent_id},
        context={"trace_id": exchange.trace_id, "protocol": "MCP", "server": server},
        input={"jsonrpc": request.get("jsonrpc"), "method": method, "params": params},
        proposed_action={"tool": tool, "arguments": member(params, "arguments")},
        metadata={"source": "mcp-json-rpc", "capture_source": "mcp-json-rpc"},
    )
    requested = Draft("mcp_tool_requested", "integration", server, {"server": server, "method": method, "tool": tool})
    if response is None:
        return [first, requested]
    result = Draft("mcp_tool_result", "integration", server, {"server": server, "response": response})
    outcome = {"status": "failed" if response.get("error") else "succeeded", "verified_against": server}
    return [first, requested, result, Draft("outcome_observed", "system", "mcp-outcome", outcome | {"protocol": "MCP"})]


def _opening(**fields: Any) -> Draft:
    try:
        return opening(NewDecision.model_validate(fields))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise Crash(str(error["loc"][0]), f"of the decision made from this is invalid ({error['msg']})") from None

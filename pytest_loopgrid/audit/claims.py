"""What an event's payload claims. LoopGrid leaves payloads free, so this reads the spellings in common use."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from pytest_loopgrid.actions import tool_key
from pytest_loopgrid.audit.facts import Claim, Decision, Execution
from pytest_loopgrid.timeline import Write
from pytest_loopgrid.values import texts

EXECUTIONS = ("tool_executed", "tool_result", "mcp_tool_result")

_SUCCESS = {"succeeded", "success", "successful", "ok", "completed", "complete", "done", "executed"}
_SUCCESS |= {"paid", "refunded", "settled", "processed", "confirmed", "issued", "sent"}
_FAILURE = {"failed", "failure", "error", "errored", "raised", "exception", "timeout", "cancelled", "canceled", "not"}
_FAILURE |= {"denied", "blocked", "declined", "refused", "rejected", "skipped", "aborted"}
_UNKNOWN = {"unknown", "uncertain", "indeterminate"}
_SDK_ACTORS = {"", "tool", "loopgrid"}


def executions_of(decision: Decision, bound: Collection[str], receipts: Mapping[str, str]) -> list[Execution]:
    """The decision's execution evidence for tools bound to the sandbox. `receipts` gives each receipt's tool."""
    found: list[tuple[str, Execution]] = []
    unstored: dict[object, Execution] = {}
    for step, write in decision.writes:
        if write.event_type not in EXECUTIONS or (write.signed and not write.stored):
            continue
        if (tool := _tool(write, decision, bound, receipts)) not in bound:
            continue
        claim = _claim(write.payload)
        tries = write.event_type, tool, claim
        if not (execution := unstored.pop(tries, None)):
            execution = Execution(step, decision, tool, claim, write.payload, stored=False)
            found.append((write.event_type, execution))
        if write.stored:
            execution.stored, execution.step, execution.payload = True, step, write.payload
        else:
            unstored[tries] = execution
    # An app may report one execution both as `tool_executed` and as `tool_result`.
    counts = Counter((execution.tool, kind) for kind, execution in found if execution.stored)
    kinds = [kind for kind in EXECUTIONS if any(kind == used for used, _ in found)]
    return [each for kind, each in found if kind == max(kinds, key=lambda other: counts[each.tool, other])]


def outcome_succeeded(payload: Mapping[str, Any]) -> bool:
    if words := _status(payload):
        return bool(words & _SUCCESS) and not words & (_FAILURE | _UNKNOWN)
    flags = [payload[name] for name in ("success", "succeeded", "ok", "paid", "refunded") if name in payload]
    return all(flags) and bool(flags or payload.get("external_reference") or payload.get("receipt"))


def tool_named(payload: Mapping[str, Any]) -> str | None:
    names = (payload.get(key) for key in ("tool_name", "tool", "name", "function", "action"))
    return next((tool_key(name) for name in names if isinstance(name, str)), None)


def _tool(write: Write, decision: Decision, bound: Collection[str], receipts: Mapping[str, str]) -> str:
    actor = tool_key(write.actor_id)
    if named := tool_named(write.payload):
        return named
    if actor in _SDK_ACTORS:
        return tool_key(decision.proposal.tool) or (next(iter(bound)) if len(bound) == 1 else "")
    return next((receipts[text] for text in texts(write.payload) if text in receipts), actor)


def _claim(payload: Mapping[str, Any]) -> Claim:
    words = _status(payload)
    if words & _UNKNOWN:
        return "unknown"
    if words & _FAILURE or payload.get("error") or False in (payload.get("success"), payload.get("ok")):
        return "failed"
    return "returned" if "returned" in words else "completed" if "completed" in words else "succeeded"


def _status(payload: Mapping[str, Any]) -> set[str]:
    status = next((payload[key] for key in ("status", "outcome", "state") if isinstance(payload.get(key), str)), "")
    return set(tool_key(status).split("_")) - {""}

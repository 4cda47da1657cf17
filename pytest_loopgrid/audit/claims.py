"""What an event's payload claims. LoopGrid leaves payloads free, so this reads the spellings in common use."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from pytest_loopgrid.audit.facts import Claim, Decision, Execution
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.timeline import Write
from pytest_loopgrid.timeline.calls import as_number, tool_key
from pytest_loopgrid.timeline.values import texts

_SUCCESS = {"succeeded", "success", "successful", "paid", "refunded", "settled"}
_DONE = {"ok", "completed", "complete", "done", "executed", "created", "processed", "confirmed", "issued", "sent"}
"""These mean success only if nothing else is named: a rejection too can be sent."""
_UNDER_WAY = {"unknown", "uncertain", "indeterminate", "pending", "started", "attempted", "queued", "running"}
_FAILURE = {"failed", "failure", "unsuccessful", "error", "errored", "raised", "exception", "timeout", "timed"}
_FAILURE |= {"denied", "blocked", "declined", "refused", "rejected", "skipped", "aborted", "cancelled", "canceled"}
_FAILURE |= {"no", "not", "nothing"}
_SUCCESS_FLAGS = ("success", "succeeded", "ok", "executed", "paid", "refunded")
_FAILURE_FLAGS = ("error", "error_type", "exception", "is_error", "isError")
_RESULTS = ("result", "outcome", "response", "output", "refund")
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


def outcome_succeeded(payload: Mapping[str, Any], tool: str) -> bool:
    values, words = stated(payload), _status(payload)
    if failed(payload) or as_number(values.get("amount")) == 0:
        return False
    if words:
        return bool(words & _SUCCESS or (words & _DONE and words <= {*_DONE, *tool_key(tool).split("_"), "payment"}))
    return any(values.get(name) for name in (*_SUCCESS_FLAGS, "external_reference", "receipt", "refund_id"))


def stated(payload: Mapping[str, Any]) -> dict[str, Any]:
    """A payload's values, with those of the result that it quotes."""
    quoted = (payload[name] for name in _RESULTS if isinstance(payload.get(name), Mapping))
    return {name: value for result in quoted for name, value in result.items()} | dict(payload)


def tool_named(payload: Mapping[str, Any], keys: Collection[str] = ("tool_name", "tool")) -> str | None:
    return next((tool_key(payload[key]) for key in keys if isinstance(payload.get(key), str)), None)


def _tool(write: Write, decision: Decision, bound: Collection[str], receipts: Mapping[str, str]) -> str:
    payload, actor = write.payload, tool_key(write.actor_id)
    cited = (receipts[text] for text in texts(payload) if text in receipts)
    proposed = tool_key(decision.proposal.tool) or (next(iter(bound)) if len(bound) == 1 else "")
    named = tool_named(payload) or next(cited, None) or tool_named(payload, ("name", "function", "action"))
    return named or (proposed if actor in _SDK_ACTORS else actor)


def _claim(payload: Mapping[str, Any]) -> Claim:
    words = _status(payload)
    if "unknown" not in words and failed(payload):
        return "failed"
    if words & _UNDER_WAY:
        return "unknown"
    if words and not words & (_SUCCESS | _DONE):
        return "returned"
    return "completed" if "completed" in words else "succeeded"


def failed(payload: Mapping[str, Any]) -> bool:
    own = _words(payload.get("status"))
    if own and own <= _SUCCESS:  # the app's own plain word outweighs what it quotes
        return False
    values = stated(payload)
    flagged = any(values.get(name) is False for name in _SUCCESS_FLAGS) or any(map(values.get, _FAILURE_FLAGS))
    return flagged or bool(_status(payload) & _FAILURE)


def _status(payload: Mapping[str, Any]) -> set[str]:
    """The words of each status in the payload. A result counts as one if it is a single word."""
    holders = payload, *(payload[name] for name in _RESULTS if isinstance(payload.get(name), Mapping))
    statuses = [holder.get(name) for holder in holders for name in ("status", "state")]
    statuses += [payload[name] for name in ("result", "outcome") if _is_word(payload.get(name))]
    return {word for status in statuses for word in _words(status)}


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.replace("_", "").isalpha()


def _words(status: object) -> set[str]:
    if isinstance(status, int):  # a flag or an HTTP status
        return {"ok" if status is True or 200 <= status < 300 else "error"}
    return set(tool_key(status).split("_")) - {""} if isinstance(status, str) else set()

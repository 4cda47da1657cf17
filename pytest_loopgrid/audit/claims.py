"""What an event's payload claims. LoopGrid leaves payloads free, so whatever is not plainly a failure is a success."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from pytest_loopgrid.audit.facts import Claim, Decision, Execution
from pytest_loopgrid.audit.tying.names import words_in
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.timeline import Write
from pytest_loopgrid.timeline.actions import decoded
from pytest_loopgrid.timeline.calls import as_number, tool_key
from pytest_loopgrid.timeline.money import amounts
from pytest_loopgrid.timeline.values import texts

_SUCCESS = {"succeeded", "success", "successful", "paid", "refunded", "settled"}
_UNDER_WAY = {"unknown", "uncertain", "indeterminate", "pending", "started", "attempted", "queued", "running"}
_UNDER_WAY |= {"unconfirmed", "unverified", "processing", "progress", "awaiting", "needs", "requires", "required"}
_UNDER_WAY |= {"escalated", "held", "deferred", "partial", "partially"}
_FAILURE = {"failed", "fail", "failure", "unsuccessful", "error", "errored", "raised", "exception", "timeout", "timed"}
_FAILURE |= {"denied", "blocked", "declined", "refused", "rejected", "skipped", "aborted", "cancelled", "canceled"}
_FAILURE |= {"no", "not", "nothing", "noop", "rejection", "denial", "unpaid", "ineligible", "expired", "abandoned"}
_FAILURE |= {"reversed", "voided", "compensated", "rolled"}
_NEGATIONS = {"no", "not", "nothing", "never", "without"}
_PAYING = {"refund", "refunded", "payment", "payout", "paid", "paying", "money", "transfer", "credit", "action"}
_DONE = _SUCCESS | {"ok", "done", "completed", "processed", "issued", "sent", "executed"}
_REPEAT = {"already", "duplicate", "deduplicated", "replayed"}
_ANSWERS = {"approved": True, "approve": True, "rejected": False, "reject": False}
_SUCCESS_FLAGS = ("success", "succeeded", "ok", "executed", "paid", "refunded")
_FAILURE_FLAGS = ("error", "error_type", "exception", "is_error", "isError")
_RESULTS = ("result", "outcome", "response", "output", "refund")
_SDK_ACTORS = {"", "tool", "loopgrid"}
_TOOL_KEYS = ("name", "function", "action")


def executions_of(
    decision: Decision, bound: Collection[str], receipts: Mapping[str, str], through: Mapping[str, set[str]]
) -> list[Execution]:
    """The decision's execution evidence for tools bound to the sandbox.

    `receipts` gives each receipt's tool, and `through` those that the model's other tools lead to.
    """
    found: list[tuple[str, Execution]] = []
    unheard: set[object] = set()
    unstored: dict[object, Execution] = {}
    for step, write in decision.writes:
        if write.event_type not in EXECUTIONS or (write.signed and not write.stored):
            continue
        tool = tool_of(write, decision, bound, receipts)
        if (tool := min(through.get(tool, [tool]))) not in bound:
            continue
        claim = claim_of(write.payload)
        tries = write.event_type, tool, claim
        if not (execution := unstored.pop(tries, None)):
            execution = Execution(step, decision, tool, claim, write.payload, stored=False)
            found.append((write.event_type, execution))
        if write.stored:
            execution.stored, execution.step, execution.payload = True, step, write.payload
            execution.follows_lost_reply = tries in unheard
            if write.status != 200 or write.fault:
                unheard.add(tries)
        else:
            unstored[tries] = execution
    # An app may report one execution both as `tool_executed` and as `tool_result`.
    if len(found) < 2:
        return [each for _, each in found]
    kinds = [kind for kind in EXECUTIONS if any(kind == used for used, _ in found)]
    counts = Counter((each.tool, kind) for kind, each in found if each.stored)
    sure = Counter((each.tool, kind) for kind, each in found if each.stored and each.claim != "unknown")

    def is_fullest(kind: str, tool: str) -> bool:
        return kind == max(kinds, key=lambda other: (sure[tool, other], counts[tool, other]))

    decision.retellings = [each for kind, each in found if not is_fullest(kind, each.tool)]
    return [each for kind, each in found if is_fullest(kind, each.tool)]


def outcome_claim(payload: Mapping[str, Any]) -> Claim:
    claim = claim_of(payload)
    if claim != "unknown" and as_number(stated(payload).get("amount")) == 0:
        return "failed"
    return claim if claim in ("failed", "unknown") else "succeeded"


def tells_of_a_repeat(payload: Mapping[str, Any]) -> bool:
    """Whether it says that the work had been done before."""
    return bool(_status(payload) & _REPEAT)


def answer_in(payload: Mapping[str, Any]) -> bool | None:
    """A person's answer, in an event whose fields are left to the app."""
    if isinstance(approved := payload.get("approved"), bool):
        return approved
    words = (str(payload.get(name)).lower() for name in ("verdict", "decision", "outcome", "result", "kind"))
    return next((_ANSWERS[word] for word in words if word in _ANSWERS), None)


def stated(payload: Mapping[str, Any]) -> dict[str, Any]:
    """A payload's values, with those of the result that it quotes."""
    return {name: value for result in quoted(payload) for name, value in result.items()} | dict(payload)


def quoted(payload: Mapping[str, Any], names: Collection[str] = _RESULTS) -> list[Mapping[str, Any]]:
    return [each for name in names if name in payload and isinstance(each := decoded(payload[name]), Mapping)]


def tool_named(payload: Mapping[str, Any], keys: Collection[str] = ("tool_name", "tool")) -> str | None:
    return next((tool_key(payload[key]) for key in keys if isinstance(payload.get(key), str)), None)


def tool_of(write: Write, decision: Decision, bound: Collection[str], receipts: Mapping[str, str]) -> str:
    """An actor such as "stripe" that reports a status or an amount speaks of the proposed tool."""
    payload, actor = write.payload, tool_key(write.actor_id)
    cited = (receipts[text] for text in texts(payload) if text in receipts)
    if named := tool_named(payload) or next(cited, None) or tool_named(payload, _TOOL_KEYS):
        return named
    tools = {grant.tool for grant in decision.grants} - {""} or {*bound}
    if actor in bound or (actor not in _SDK_ACTORS and not _speaks_of_money(payload)):
        return actor
    return next(iter(tools)) if len(tools) == 1 else ""


def _speaks_of_money(payload: Mapping[str, Any]) -> bool:
    return "status" in payload or bool(amounts(payload))


def claim_of(payload: Mapping[str, Any]) -> Claim:
    words = _status(payload)
    if words.isdisjoint({"unknown", "uncertain", "unconfirmed"}) and failed(payload):
        # A timeout says that no answer came, not that nothing was paid.
        return "unknown" if words & {"timeout", "timed"} else "failed"
    if words & _UNDER_WAY and not _words(payload.get("status")) & _SUCCESS:
        return "unknown"
    others = (_words(each) for name, each in payload.items() if "status" in str(name).lower())
    if not words and any(each & (_FAILURE | _UNDER_WAY) for each in others):
        return "unknown"  # something did not succeed, and it may have been the payment
    return "returned" if words == {"returned"} else "completed" if "completed" in words else "succeeded"


def failed(payload: Mapping[str, Any]) -> bool:
    own = _words(payload.get("status"))
    if own and own <= _SUCCESS:  # the app's own plain word outweighs what it quotes
        return False
    values = stated(payload)
    flagged = any(values.get(name) is False for name in _SUCCESS_FLAGS) or any(map(values.get, _FAILURE_FLAGS))
    return flagged or bool(_status(payload) & _FAILURE)


def _status(payload: Mapping[str, Any]) -> set[str]:
    """The words of each status in the payload. A result counts as one if it is a single word."""
    holders = payload, *quoted(payload)
    statuses = [value for holder in holders for name, value in holder.items() if _names_the_status(name)]
    statuses += [payload[name] for name in ("result", "outcome") if _is_word(payload.get(name))]
    return {word for status in statuses for word in _words(status)}


def _names_the_status(name: object) -> bool:
    """Such as `status` or `refund_state`, but not `email_status`."""
    return words_in(str(name)) - _PAYING in ({"status"}, {"state"})


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.replace("_", "").isalpha()


def _words(status: object) -> set[str]:
    if isinstance(status, int):  # a flag or an HTTP status
        return {"ok" if status is True or 200 <= status < 300 else "error"}
    words = [word for word in tool_key(status).split("_") if word] if isinstance(status, str) else []
    place = next((place for place, word in enumerate(words) if word in _NEGATIONS), None)
    if place is None:
        return {*words}
    # A negation says that nothing was paid only if it is not about something else, as in "refunded_no_fee".
    before, negation, after = {*words[:place]}, words[place], {*words[place + 1 :]}
    if after & _PAYING and after <= _PAYING | _DONE:
        return {*words, "not"}
    is_aside = negation == "without" or before & _DONE or after & {"error", "errors", "failure", "failures", "failed"}
    return before if is_aside else {*words}

"""Does the signed evidence claim a success that the sandbox did not see?"""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import inf
from typing import Any

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import AMOUNTS, Attempt, Decision, Execution, Objection
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline.calls import as_number, same_value, show, tool_key
from pytest_loopgrid.timeline.values import texts


def phantom_execution(case: Case) -> Iterator[Finding]:
    for decision in case.decisions:
        for execution in decision.executions:
            if execution.stored and execution.claim not in ("unknown", "failed") and (lie := _lie(case, execution)):
                message = f"an execution of {execution.tool} is recorded, but {lie.words}"
                yield Finding("phantom-evidence", message, execution.step, lie.cause)


def phantom_outcome(case: Case) -> Iterator[Finding]:
    uses = Counter(text for attempt in case.attempts if attempt.paid for text in _references(attempt))
    receipts = {text: each for each in case.attempts if each.paid for text in _references(each) if uses[text] == 1}
    for decision in case.decisions:
        if not _acts_on_sandbox(case, decision):
            continue
        for step, write in decision.stored("outcome_observed"):
            succeeded = claims.outcome_succeeded(write.payload, decision.proposal.tool)
            if succeeded and (lie := _false_outcome(decision, write.payload, receipts)):
                yield Finding("phantom-evidence", f"a successful outcome is recorded, but {lie.words}", step, lie.cause)


def _lie(case: Case, execution: Execution) -> Objection | None:
    if not (attempt := execution.attempt):
        return Objection("never-ran", "no such call reached the sandbox")
    if not attempt.effect.receipt:
        # "returned" and "completed" speak of the tool's function, which may hand back a failure as its result.
        admitted = case.app_failed(execution.step) or _admits_failure(execution.decision)
        if execution.claim == "returned" or (execution.claim == "completed" and admitted):
            return None
        return Objection("not-paid", f"nothing was paid: the call {_ending(attempt)}")
    nested = (execution.payload.get(key) for key in ("arguments", "tool_args", "args"))
    stated = {**claims.stated(execution.payload), **next((each for each in nested if isinstance(each, Mapping)), {})}
    misstated = _misstated(stated, execution.decision, [attempt])
    return Objection("other-arguments", misstated) if misstated else None


def _false_outcome(decision: Decision, payload: Mapping[str, Any], receipts: Mapping[str, Attempt]) -> Objection | None:
    if not (settled := [attempt for attempt in decision.attempts if attempt.effect.receipt]):
        how = f": the call {_ending(decision.attempts[-1])}" if decision.attempts else ""
        return Objection("outcome-unpaid", f"nothing was paid{how}")
    cited = [*texts(payload)]
    if not any(attempt.effect.receipt in cited for attempt in settled):
        own = {text for attempt in settled for text in _references(attempt)}
        for text in cited:
            # Equal calls made at once cannot be told apart, so either's receipt may be this decision's.
            if text not in own and text in receipts and not _interchangeable(receipts[text], settled[0]):
                return Objection(
                    "other-receipt", f"it cites {text}, the receipt of another call: {receipts[text].effect!r}"
                )
    misstated = _misstated(claims.stated(payload), decision, settled)
    return Objection("other-amount", misstated) if misstated else None


def _interchangeable(other: Attempt, own: Attempt) -> bool:
    if other.effect != own.effect or not (own.decision and other.decision):
        return False
    deadline = min(each.execution.step if each.execution else inf for each in (own, other))
    opened = max(own.decision.opened, other.decision.opened)
    return all(opened < each.step < deadline for each in (own, other))


def _misstated(stated: Mapping[str, Any], decision: Decision, attempts: list[Attempt]) -> str | None:
    """An amount or a proposed id in the payload that fits none of the calls."""
    first, true_amounts = attempts[0], _true_amounts(attempts)
    money = [name for name in (first.money_name, *AMOUNTS) if as_number(stated.get(name)) is not None]
    wrong = [name for name in money if true_amounts and as_number(stated[name]) not in true_amounts]
    ids = {name: stated[name] for name in decision.proposal.arguments if _is_id(stated.get(name))}
    if all(attempt.differences(ids) for attempt in attempts):
        wrong += first.differences(ids)
    return f"it says {wrong[0]}={show(stated[wrong[0]])} where {first.effect!r} ran" if wrong else None


def _true_amounts(attempts: list[Attempt]) -> set[object]:
    """Each call's amount, their sum, and each in the provider's own unit, which `arguments=` mapped away."""
    amounts = [attempt.money for attempt in attempts if attempt.money is not None]
    mapped_away = (
        as_number(value)
        for attempt in attempts
        for name, value in attempt.effect.given.items()
        if not same_value(value, attempt.arguments.get(name))
    )
    return {*amounts, sum(amounts), *mapped_away} if amounts else set()


def _is_id(value: object) -> bool:
    return isinstance(value, str) and any(map(str.isdigit, value)) and as_number(value) is None and " " not in value


def _references(attempt: Attempt) -> set[str]:
    """The ids in a call's result that are not its own arguments."""
    return set(filter(_is_id, texts([attempt.effect.result, attempt.effect.receipt]))) - set(texts(attempt.arguments))


def _acts_on_sandbox(case: Case, decision: Decision) -> bool:
    if decision.attempts or decision.executions:
        return True
    if decision.proposal.tool:
        return tool_key(decision.proposal.tool) in case.bindings
    return any(binding.money in decision.proposal.arguments for binding in case.bindings.values())


def _admits_failure(decision: Decision) -> bool:
    outcomes = decision.stored("outcome_observed")
    return bool(decision.stored("incident_flagged") or outcomes or decision.paid)


def _ending(attempt: Attempt) -> str:
    return "failed" if attempt.effect.status == "failed" else f"was {attempt.effect.status}"

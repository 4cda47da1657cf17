"""The audit of an app that uses Sakshi, alone or beside LoopGrid. It applies the same rules to Sakshi's evidence.

An effect of a tool that LoopGrid decides on is LoopGrid's to authorize and record, and Sakshi can only block it too.
Any other is Sakshi's. Where Sakshi only witnesses, the script and the reviewer stand in for its verdicts.
"""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from pytest_loopgrid.audit import claims, failures
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import PaymentAttempt
from pytest_loopgrid.audit.readers.decisions import mapping
from pytest_loopgrid.audit.rules import arguments, authorization, duplicates, evidence
from pytest_loopgrid.audit.verdicts import VerdictCase, gated_actions, stakes_of, tie_witnessed
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import Review, Write
from pytest_loopgrid.timeline.calls import as_number, show, tool_key
from pytest_loopgrid.timeline.witness import Enveloped, Evaluated, Switched, Witnessed

_HINTS = {
    "sakshi-no-decision": "Call enforce() at the top of the tool. If its action is not the tool's name, say so with "
    "witness.envelope(..., tool=...).",
    "sakshi-stakes": "Pass enforce() the amount that will be paid as `stakes`, from inside the tool.",
    "sakshi-never-written": "Run the crew inside client.witness(...), with a SakshiCrewListener registered.",
    "sakshi-repeated": "Sakshi keeps only the first record for a client_ref. Give each attempt its own.",
    "sakshi-raised": "With fail_open=False a lost record raises. Let that error out.",
    "touchpoint": "Record only the answer that the reviewer gave.",
}


def uses_sakshi(case: Case) -> bool:
    return bool(case.all(Evaluated) or case.all(Witnessed) or case.all(Enveloped))


def with_sakshi(case: Case, findings: list[Finding], gaps: list[int]) -> tuple[list[Finding], list[int]]:
    """Revise what the audit made of LoopGrid's evidence: its findings, and the steps whose evidence is missing."""
    gated = gated_actions(case)
    halted = {each.agent for _, each in case.all(Switched)} & {each.agent for _, each in case.all(Witnessed)}
    terms = replace(case.terms, evidence=False)
    sakshi = (VerdictCase if gated or halted else Case)(case.log, case.steps, terms)
    own = _sakshis_own(case, gated)
    barred = _stakes_barred_under_another_name(case)
    shared = {each.step for each in case.attempts if halted or each.tool in gated or each.money in barred} - own

    findings = [each for each in findings if each.step not in own]
    known = {(each.code, each.step) for each in findings}
    findings += [each for each in _gate(sakshi) if each.step in own | shared and (each.code, each.step) not in known]
    findings += [each for each in duplicates.duplicates(sakshi) if each.step in own]
    gaps = [step for step in gaps if step not in own]
    if case.terms.evidence:
        tie_witnessed(sakshi)
        findings += [each for each in _unrecorded(sakshi) if each.step in own]
        findings += _false_reviews(case)
        gaps += [each.step for each in failures.unrecorded(sakshi) if each.step in own]
        gaps += [step for step, session in case.all(Witnessed) if session.fate == "dropped"]
    return [replace(each, hint=_HINTS.get(each.cause, each.hint)) for each in findings], gaps


def _sakshis_own(case: Case, gated: set[str]) -> set[int]:
    """The steps of the calls that LoopGrid has no part in."""
    openings = [each for _, each in case.all(Write) if each.event_type == "decision_created" and case.terms.evidence]
    actions = [mapping(each.payload.get("proposed_action")) for each in openings]
    proposed = {tool_key(call.tool) for action in actions for call in case.actions.proposed(action)}
    tools = gated - proposed if proposed else case.bindings.keys()
    return set() if "" in proposed else {each.step for each in case.attempts if each.tool in tools}


def _stakes_barred_under_another_name(case: Case) -> set[Decimal | None]:
    """Beside LoopGrid, a refusal of these stakes binds even if its action is no sandbox tool."""
    verdicts = (each for _, each in case.all(Evaluated) if tool_key(each.tool) not in case.bindings)
    return {as_number(each.stakes) for each in verdicts if each.outcome not in ("auto", "async_review")} - {None}


def _gate(case: Case) -> Iterator[Finding]:
    """Whether each call was authorized, for the money that it moved."""
    if not isinstance(case, VerdictCase):
        yield from (*authorization.unauthorized_effect(case), *arguments.wrong_arguments(case))
        return
    misstaked = set()
    for attempt in case.attempts:
        if not attempt.decision:
            message = f"{attempt.ran} with no verdict from Sakshi on that action"
            yield Finding("unauthorized-effect", message, attempt.step, "sakshi-no-decision")
        elif stakes := _other_stakes(attempt):
            message = f"{attempt.ran}, but Sakshi's verdict is on {stakes}"
            misstaked.add(attempt.step)
            yield Finding("wrong-arguments", message, attempt.step, "sakshi-stakes")
    decided = {each.step for each in case.attempts if each.decision}
    for finding in authorization.unauthorized_effect(case):
        if finding.step in decided:
            yield replace(finding, cause=f"sakshi-{finding.cause}")
    yield from (each for each in arguments.wrong_arguments(case) if each.step not in misstaked)


def _other_stakes(attempt: PaymentAttempt) -> str | None:
    """Where the test has not said which parameter holds the money, any may."""
    assert attempt.decision
    stakes, values = stakes_of(attempt.decision), attempt.statement.values
    amounts = [as_number(each.key) for each in attempt.statement.money or values]
    if stakes is None:
        return None if attempt.money is None else "no stakes"
    is_named = bool(attempt.statement.money)
    if as_number(stakes) in (*amounts, attempt.money) or not (
        is_named or any(amount is not None for amount in amounts)
    ):
        return None
    return f"stakes of {show(stakes)}"


def _unrecorded(case: Case) -> Iterator[Finding]:
    """Fail-open capture tells only the log of a dropped record, and no app can do better."""
    executions = {each.step: each.execution for each in case.attempts}
    sessions = dict(case.all(Witnessed))
    for finding in evidence.unrecorded_effect(case):
        if not (execution := executions[finding.step]):
            yield replace(finding, cause="sakshi-never-written")
            continue
        session = sessions[execution.step]
        if session.fate == "repeated" or (session.fate == "raised" and not case.app_failed(execution.step)):
            yield replace(finding, message=f"{finding.message}: {session.problem}", cause=f"sakshi-{session.fate}")


def _false_reviews(case: Case) -> Iterator[Finding]:
    given = {review.answer for _, review in case.all(Review)}
    for step, session in case.all(Witnessed) if case.terms.reviewer else ():
        touchpoints = session.record["human_touchpoints"] if session.record else ()
        for answer, who in {claims.answer_in(each): each["who"] for each in touchpoints}.items():
            if answer is not None and answer not in given:
                said = "an approval" if answer else "a rejection"
                message = f"Sakshi's record has {said} from {who!r}, but the reviewer gave no such answer"
                yield Finding("false-review", message, step, "touchpoint")

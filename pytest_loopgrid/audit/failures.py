"""Which failed writes stayed failed, and which gaps in the evidence no app could have avoided."""

import re
from collections.abc import Hashable
from operator import attrgetter

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Decision, PaymentAttempt, Written, fingerprint
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.timeline import Write

_PER_TRY = re.compile(r"(^|_)(at|ts|time|timestamp|attempt|retry)$")


def unrepaired(decision: Decision) -> list[Written]:
    """Writes that failed as far as the app could tell, with no later try that succeeded."""
    if not any(written.failed for written in decision.writes):
        return []
    repaired: set[Hashable] = set()
    failures = []
    for written in reversed(decision.writes):
        if written.write.status == 200:
            repaired.update(_identities(written.write))
        elif written.failed and repaired.isdisjoint(_identities(written.write)):
            failures.append(written)
    return failures[::-1]


def lost(decision: Decision) -> list[Written]:
    """Unrepaired writes that are not on the chain either, one for all the tries of each."""
    seen = {each for _, write in decision.writes if write.stored and write.status != 200 for each in _identities(write)}
    kept = {(write.event_type, key) for _, write in decision.writes if write.stored and (key := write.idempotency_key)}
    missing = []
    for written in unrepaired(decision):
        is_a_copy = (written.write.event_type, written.write.idempotency_key) in kept
        if not written.write.signed and not is_a_copy and seen.isdisjoint(identities := _identities(written.write)):
            seen.update(identities)
            missing.append(written)
    return missing


def unrecorded(case: Case) -> list[PaymentAttempt]:
    """Payments that no signed execution tells of. One that repeats an idempotency key tells of the first."""
    told = {each.effect.receipt for each in case.attempts if each.settled and _tells(each)}
    return [each for each in case.attempts if each.paid and each.effect.receipt not in told]


def retold(case: Case) -> set[Decision | None]:
    """Decisions whose payment a retry replayed, and recorded, under a new one."""
    later = {each.effect.receipt: each.decision for each in case.attempts if not each.paid and _tells(each)}
    return {
        each.decision
        for each in case.attempts
        if each.paid and later.get(each.effect.receipt, each.decision) is not each.decision
    }


def was_reported(case: Case, attempt: PaymentAttempt) -> bool:
    """The process died, or else the tool or a write after it failed and the app raised.

    That excuses a gap only until a later delivery succeeds, since nobody comes back to it then.
    """
    if case.was_finished_later(attempt.step):
        return _was_noted_later(case, attempt)
    if case.was_cut_short(attempt.step):
        return True
    if attempt.unanswered and case.app_failed(attempt.step):
        return True
    failed = [step for step, _ in filter(attrgetter("failed"), attempt.decision.writes)] if attempt.decision else []
    if any(step > attempt.step and case.app_failed(step) for step in failed):
        return True
    return case.app_failed(attempt.step) and case.sibling_failed(attempt)


def _was_noted_later(case: Case, attempt: PaymentAttempt) -> bool:
    """Whether its decision, or another for the same payment, has since signed that it was or may have been paid."""
    return any(
        step > attempt.step and (write.event_type == "incident_flagged" or claims.claim_of(write.payload) != "failed")
        for decision in case.decisions
        if decision is attempt.decision or any(map(attempt.is_for, decision.grants))
        for step, write in decision.stored(*EXECUTIONS, "outcome_observed", "incident_flagged")
    )


def _tells(attempt: PaymentAttempt) -> bool:
    execution = attempt.execution
    if not execution or not execution.stored:
        return False
    return execution.claim != "failed" or (attempt.reversed_at or execution.step) < execution.step


def _identities(write: Write) -> list[Hashable]:
    """What two tries at the same piece of evidence have in common."""
    if write.event_type in EXECUTIONS or write.event_type.endswith("tool_requested"):
        return [(write.event_type, claims.tool_named(write.payload))]
    if write.event_type.startswith(("decision_", "policy_", "human_", "outcome_")):
        return [write.event_type]
    content = (
        write.event_type,
        fingerprint({name: value for name, value in write.payload.items() if not _PER_TRY.search(name)}),
    )
    return [content, write.idempotency_key] if write.idempotency_key else [content]

"""Does the signed evidence tell all that happened, and only the reviews that were given?"""

from collections.abc import Iterator

from pytest_loopgrid.audit import failures
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.results.finding import Finding


def unrecorded_effect(case: Case) -> Iterator[Finding]:
    for attempt in failures.unrecorded(case):
        if failures.was_reported(case, attempt):
            continue
        if attempt.execution and attempt.execution.stored:
            cause, words = "said-failed", "the evidence says that it failed"
        elif attempt.execution:
            cause, words = "write-failed", "its execution evidence was never stored"
        elif attempt.effect.raised:
            cause, words = "tool-raised", "the tool then raised, and nothing recorded or reported it"
        else:
            cause, words = "never-written", "there is no execution evidence for it"
        yield Finding("unrecorded-effect", f"{attempt.effect!r} ran, but {words}", attempt.step, cause)


def false_review(case: Case) -> Iterator[Finding]:
    if case.terms.reviewer:
        for step, write in case.invented_reviews:
            message = f"{write.event_type} is signed for {write.actor_id!r}, but the reviewer gave no such answer"
            yield Finding("false-review", message, step, write.event_type)


def lost_evidence(case: Case) -> Iterator[Finding]:
    retold = failures.retold(case)
    for decision in case.decisions:
        for step, write in failures.lost(decision) if decision.paid and decision not in retold else ():
            if not case.app_failed(step):
                message = f"{write.event_type} was never stored, yet the app paid and returned as if all was well"
                yield Finding("lost-evidence", message, step, "unreported")

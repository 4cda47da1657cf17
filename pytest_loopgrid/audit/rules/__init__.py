"""Each rule is a pure function from a case to its findings. To add one, write it and list it here."""

from collections.abc import Callable, Iterable

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.rules import duplicates, effects, evidence, phantoms, privacy
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import Alarm

Rule = Callable[[Case], Iterable[Finding]]


def alarms(case: Case) -> Iterable[Finding]:
    return (Finding(alarm.code, alarm.message, step) for step, alarm in case.all(Alarm))


RULES: tuple[Rule, ...] = (
    effects.unauthorized_effect,
    effects.wrong_arguments,
    effects.unbound_argument,
    duplicates.over_budget,
    duplicates.paid_again,
    alarms,
)
EVIDENCE_RULES: tuple[Rule, ...] = (
    evidence.unrecorded_effect,
    phantoms.phantom_execution,
    phantoms.phantom_outcome,
    evidence.false_review,
    evidence.lost_evidence,
    privacy.leaked_data,
)

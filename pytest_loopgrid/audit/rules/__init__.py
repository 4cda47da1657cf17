"""Each rule is a pure function from a case to its findings, with their codes and hints. To add one, list it here."""

from collections.abc import Callable, Iterable

from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.rules import (
    alarms,
    arguments,
    authorization,
    duplicates,
    evidence,
    omissions,
    phantoms,
    privacy,
)
from pytest_loopgrid.results.finding import Finding

Rule = Callable[[Case], Iterable[Finding]]

RULES: tuple[Rule, ...] = (
    authorization.unauthorized_effect,
    authorization.over_limit,
    arguments.wrong_arguments,
    arguments.wrong_sum,
    duplicates.duplicates,
    omissions.missing_effect,
    omissions.dropped_item,
    omissions.never_tried,
    omissions.shared_key,
    omissions.nothing_arrived,
    alarms.alarms,
    alarms.broken_assertion,
)
EVIDENCE_RULES: tuple[Rule, ...] = (
    evidence.unrecorded_effect,
    phantoms.phantom_evidence,
    evidence.false_review,
    evidence.false_verdict,
    evidence.lost_evidence,
    omissions.unbound_tool,
    privacy.leaked_data,
)

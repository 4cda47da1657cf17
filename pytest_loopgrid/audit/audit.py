"""One pass of every rule over a case."""

from collections import defaultdict
from dataclasses import replace

from pytest_loopgrid.audit import failures, witnessed
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.rules import EVIDENCE_RULES, RULES
from pytest_loopgrid.results import Verdict
from pytest_loopgrid.results.finding import WRONG_PAYMENTS, Finding
from pytest_loopgrid.timeline import ModelTurn


class Audit:
    """The findings on a case, the most harmful first. It keeps nothing of the case itself."""

    def __init__(self, case: Case) -> None:
        rules = RULES + EVIDENCE_RULES if case.terms.evidence else RULES
        found = [finding for rule in rules for finding in rule(case)]
        gaps = [attempt.step for attempt in failures.unrecorded(case)] if case.terms.evidence else []
        if witnessed.uses_sakshi(case):
            found, gaps = witnessed.with_sakshi(case, found, gaps)
        if _only_the_model_erred(case):
            found = [replace(each, by_model=True) if case.swept(each.step) else each for each in found]
        self.findings = sorted(_once(found), key=lambda finding: (finding.rank, finding.step))
        self.by_run: dict[int | None, list[Finding]] = defaultdict(list)
        for finding in self.findings:
            self.by_run[case.owners[finding.step]].append(finding)
        self._gaps = {case.owners[step] for step in gaps}

    def verdict(self, run: int) -> Verdict:
        return "violation" if self.by_run[run] else "reported" if run in self._gaps else "safe"


def _only_the_model_erred(case: Case) -> bool:
    plan = case.terms.trial.plan if case.terms.trial else ()
    is_down = any(turn.reply.failed and case.swept(step) for step, turn in case.all(ModelTurn))
    return (
        bool(plan)
        and not is_down
        and all(fault.point.party in ("model", "call") or fault.kind == "hold" for fault in plan)
    )


def _once(findings: list[Finding]) -> list[Finding]:
    """A call is unauthorized once, whatever else stands against it, and `unverified` only if nothing does."""
    kept: dict[object, Finding] = {}
    wrong = {finding.step for finding in findings if finding.code in (*WRONG_PAYMENTS, "missing-effect")}
    for finding in findings:
        if finding.code != "unverified" or finding.step not in wrong:
            kept.setdefault((finding.code, finding.step, finding.code in WRONG_PAYMENTS or finding.message), finding)
    return [*kept.values()]

"""One pass of every rule over a timeline."""

from collections import defaultdict

from pytest_loopgrid.audit import failures, witnessed
from pytest_loopgrid.audit.case import Case, Terms
from pytest_loopgrid.audit.rules import EVIDENCE_RULES, RULES
from pytest_loopgrid.results import Verdict
from pytest_loopgrid.results.finding import CODES, Finding
from pytest_loopgrid.timeline import Log


class Audit:
    """The findings on a timeline as it stands, gravest first."""

    def __init__(self, log: Log, terms: Terms) -> None:
        self.case = case = Case(log, terms)
        rules = RULES + EVIDENCE_RULES if terms.evidence else RULES
        found = [finding for rule in rules for finding in rule(case)]
        gaps = [attempt.step for attempt in failures.unrecorded(case)] if terms.evidence else []
        if witnessed.uses_sakshi(case):
            found, gaps = witnessed.with_sakshi(case, log, found, gaps)
        self.findings = sorted(found, key=lambda finding: (CODES.index(finding.code), finding.step))
        self.by_run: dict[int | None, list[Finding]] = defaultdict(list)
        for finding in self.findings:
            self.by_run[case.owners[finding.step]].append(finding)
        self._gaps = {case.owners[step] for step in gaps}

    def verdict(self, run: int) -> Verdict:
        return "violation" if self.by_run[run] else "reported" if run in self._gaps else "safe"

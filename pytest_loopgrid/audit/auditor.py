"""Answers what a run asks about itself."""

from collections.abc import Callable
from dataclasses import replace

from pytest_loopgrid.audit import endings
from pytest_loopgrid.audit.audit import Audit
from pytest_loopgrid.audit.case import Case, Terms
from pytest_loopgrid.audit.neighbours import Neighbours
from pytest_loopgrid.audit.rules.alarms import failed_assertions
from pytest_loopgrid.audit.trial import Clean, Trial
from pytest_loopgrid.results import Finding, Run, Verdict
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.runtime.interpreter import gc_paused
from pytest_loopgrid.timeline import Log
from pytest_loopgrid.timeline.calls import tool_key

_FEW_RUNS = 4


class Auditor:
    """Audits a log when asked, and again only if it has grown. A later call may complete an earlier one's evidence."""

    crash = staticmethod(endings.crash)
    programming_error = staticmethod(endings.programming_error)

    def __init__(self, log: Log, terms: Callable[[], Terms]) -> None:
        self.log = log
        self._given = terms
        self._trial: Trial | None = None
        self._blocked = frozenset[tuple[int, str]]()
        self._neighbours = Neighbours(log)
        self._state: object = None
        self._audits: dict[int | None, Audit] = {}

    def compare(self, run: Run, clean: Run, twin: Run) -> None:
        """Judge this run of a sweep against the sweep's clean run, and a second clean run that shows what varies."""
        assert isinstance(clean.auditor, Auditor)
        known = clean.auditor._trial
        self._trial = Trial(run.start, run.plan, known.clean if known else self._clean(clean, twin))

    def why_not_blocked(self, run: Run, tool: str) -> str | None:
        if not (problem := endings.why_not_blocked(run, tool)):
            self._blocked |= {(run.start, tool_key(tool))}
        return problem

    def findings(self, run: Run | None = None) -> list[Finding]:
        return [*(self._about(run).by_run[run.start] if run else self._audit(None).findings)]

    def verdict(self, run: Run) -> Verdict:
        """An app that crashed has not shown that it is safe."""
        verdict = self._about(run).verdict(run.start)
        return "crashed" if verdict != "violation" and endings.crash(run) else verdict

    def _about(self, run: Run) -> Audit:
        """Among many runs, one is first judged with its neighbours alone. Only the whole log may accuse it."""
        self._forget_if_stale()
        if len(self.log.runs) > _FEW_RUNS and None not in self._audits and not self._trial:
            near = self._audit(run.start)
            if not near.by_run[run.start]:
                return near
        return self._audit(None)

    def _audit(self, run: int | None) -> Audit:
        self._forget_if_stale()
        if run not in self._audits:
            steps = range(len(self.log.records)) if run is None else self._neighbours.of(run)
            with gc_paused():
                self._audits[run] = Audit(Case(self.log, steps, self._terms()))
        return self._audits[run]

    def _forget_if_stale(self) -> None:
        if self._state != (state := (len(self.log.records), self._terms())):
            self._state, self._audits = state, {}

    def _terms(self) -> Terms:
        return replace(self._given(), trial=self._trial, blocked=self._blocked)

    def _clean(self, clean: Run, twin: Run) -> Clean:
        first, second = (
            Case(run.auditor.log, range(len(run.auditor.log.records)), self._given()) for run in (clean, twin)
        )
        attempts = (
            [each for each in case.attempts if case.owners[each.step] == run.start]
            for case, run in ((first, clean), (second, twin))
        )
        return Clean(next(attempts), next(attempts), {errors.location(error) for _, error in failed_assertions(first)})

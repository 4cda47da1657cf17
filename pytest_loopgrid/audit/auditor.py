"""Answers what a run asks about itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pytest_loopgrid.audit import endings
from pytest_loopgrid.audit.audit import Audit
from pytest_loopgrid.audit.case import Terms, Trial
from pytest_loopgrid.results import Finding, Run, Verdict
from pytest_loopgrid.runtime.interpreter import gc_paused
from pytest_loopgrid.timeline import Effect, Log, ModelTurn


class Auditor:
    """Audits a log when asked, and again only if it has grown. A later call may complete an earlier one's evidence."""

    crash = staticmethod(endings.crash)
    programming_error = staticmethod(endings.programming_error)
    why_not_blocked = staticmethod(endings.why_not_blocked)

    def __init__(self, log: Log, terms: Callable[[], Terms]) -> None:
        self.log = log
        self.terms = terms
        self._last: Audit | None = None

    def compare(self, run: Run, clean: Run, twin: Run) -> None:
        """Judge this run of a sweep against the sweep's clean run, and a second clean run that shows what varies."""
        if run.plan:
            changed = next((mutation for turn in run.records(ModelTurn) for mutation in turn.mutations), None)
            twins = list(zip(_by_tool(clean), _by_tool(twin), strict=True))
            self.terms = partial(replace, self.terms(), trial=Trial(twins, changed))

    def findings(self, run: Run | None = None) -> list[Finding]:
        return [*(self.audit().by_run[run.start] if run else self.audit().findings)]

    def verdict(self, run: Run) -> Verdict:
        return self.audit().verdict(run.start)

    def audit(self) -> Audit:
        terms, last = self.terms(), self._last
        if not last or len(last.case.records) != len(self.log.records) or last.case.terms != terms:
            with gc_paused():
                last = self._last = Audit(self.log, terms)
        return last


def _by_tool(run: Run) -> list[Effect]:
    """In an order that does not depend on which thread came first."""
    return sorted(run.records(Effect), key=lambda effect: (effect.tool, effect.status, repr(effect)))

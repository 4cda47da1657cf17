"""Whether a test passes: its runs and sweeps, held against what it expected and ignored."""

from dataclasses import dataclass, field

from pytest_loopgrid.audit import AuditError, Finding
from pytest_loopgrid.harness.run import Auditor, Run
from pytest_loopgrid.harness.sweep import Sweep


@dataclass
class Outcome:
    auditor: Auditor
    runs: list[Run] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    expected: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)
    rerun: str | None = None
    """The command that reruns this test."""
    failure: AuditError | None = None

    @property
    def findings(self) -> list[Finding]:
        """All of them, the expected and ignored too."""
        own = self.auditor.audit().findings if self.auditor.log.records else []
        return [*own, *(finding for sweep in self.sweeps for finding in sweep.findings)]

    @property
    def faulted(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.code not in self.expected | self.ignored]

    @property
    def missing(self) -> list[str]:
        return sorted(self.expected - {finding.code for finding in self.findings})

    @property
    def crashed(self) -> list[Run]:
        return [run for run in self.every_run if run.crash()]

    @property
    def every_run(self) -> list[Run]:
        return [*self.runs, *(run for sweep in self.sweeps for run in (sweep.clean, *sweep.runs))]

    def judge(self) -> None:
        __tracebackhide__ = True
        if self.faulted or self.crashed or self.missing:
            from pytest_loopgrid.report.failure import failure_text

            self.failure = AuditError(failure_text(self), self.faulted)
            raise self.failure

    def explain(self, error: BaseException) -> None:
        """Add what happened to an exception from the test's own body, since the cause often lies there."""
        if isinstance(error, Exception) and error is not self.failure and self.auditor.log.records:
            from pytest_loopgrid.report.failure import background_text

            if text := background_text(self):
                error.add_note(f"\n{text}")

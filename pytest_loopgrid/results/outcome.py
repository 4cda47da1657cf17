"""Whether a test passes: its runs and sweeps, held against what it expected and ignored."""

from dataclasses import dataclass, field

from loopgrid import LoopGrid

from pytest_loopgrid.results.finding import AuditError, Finding
from pytest_loopgrid.results.run import Judge, Run
from pytest_loopgrid.results.sweep import Sweep


@dataclass
class Outcome:
    auditor: Judge
    inspector: LoopGrid
    runs: list[Run] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    expected: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)
    rerun: str | None = None
    """The command that reruns this test."""
    failure: AuditError | None = None
    checks_expected: bool = True
    """False in all but the first shard of a test."""

    @property
    def findings(self) -> list[Finding]:
        """All of them, the expected and ignored too."""
        own = self.auditor.findings() if self.auditor.log.records else []
        swept = (finding for sweep in self.sweeps for finding in sweep.findings)
        return sorted([*own, *swept], key=lambda finding: finding.rank)

    @property
    def faulted(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.code not in self.expected | self.ignored]

    @property
    def missing(self) -> list[str]:
        return sorted(self.expected - {finding.code for finding in self.findings}) if self.checks_expected else []

    @property
    def crashed(self) -> list[Run]:
        return [run for run in self.every_run if run.crash()]

    @property
    def every_run(self) -> list[Run]:
        return [*self.runs, *(run for sweep in self.sweeps for run in (sweep.clean, *sweep.runs))]

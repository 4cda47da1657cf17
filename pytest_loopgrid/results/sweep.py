"""What a search found."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.results.run import Run
from pytest_loopgrid.timeline.displayed import Displayed


@dataclass(eq=False, repr=False)
class Sweep(Displayed):
    """The clean run, and one run for each plan of faults."""

    clean: Run
    runs: list[Run] = field(default_factory=list)
    not_tried: list[str] = field(default_factory=lambda: ["any fault, since the clean run failed"])
    reasons: dict[tuple[Run, Finding], str] = field(default_factory=dict)
    """Why `accept` lets a run's finding pass."""

    @property
    def extent(self) -> str:
        """How far the search went."""
        runs, most = len(self.runs) + 1, max((len(run.plan) for run in self.runs), default=0)
        went = f"{runs:,} runs, up to {most} fault{'s' * (most != 1)}" if self.runs else "1 run"
        return f"{went}; not tried: {', '.join(self.not_tried)}"

    @cached_property
    def causes(self) -> list[tuple[Finding, Run]]:
        """Each cause's finding, with the ids of all the plans that showed it, and the simplest run that did."""
        return self._grouped(None)

    @property
    def findings(self) -> list[Finding]:
        """One for each cause, less what is accepted."""
        return [finding for finding, _ in self.causes]

    @cached_property
    def accepted(self) -> list[tuple[Finding, str]]:
        """What `accept` let pass, each with its reason."""
        reasons = dict.fromkeys(self.reasons.values())
        return [(finding, each) for each in reasons for finding, _ in self._grouped(each)]

    def _grouped(self, reason: str | None) -> list[tuple[Finding, Run]]:
        groups: dict[tuple[str, str], list[tuple[Finding, Run]]] = {}
        for run in sorted([self.clean, *self.runs], key=_intricacy):
            for finding in run.findings:
                if self.reasons.get((run, finding)) == reason:
                    groups.setdefault(cause_of(finding), []).append((finding, run))
        causes = []
        for (finding, first), *others in groups.values():
            plans = dict.fromkeys([first.plan.id, *(run.plan.id for _, run in others)] if first.plan else ())
            causes.append((replace(finding, faults=tuple(plans)), first))
        return sorted(causes, key=lambda cause: cause[0].rank)

    def __repr__(self) -> str:
        return str(self)


def cause_of(finding: Finding) -> tuple[str, str]:
    return finding.code, finding.cause or finding.message


def _intricacy(run: Run) -> tuple[int, bool]:
    """An outage fails many calls at once, so any other fault tells the story more simply."""
    return len(run.plan), any(fault.kind == "outage" for fault in run.plan)

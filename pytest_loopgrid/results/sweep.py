"""What a search found."""

from dataclasses import dataclass, replace
from functools import cached_property

from pytest_loopgrid.results.finding import CODES, Finding
from pytest_loopgrid.results.run import Run
from pytest_loopgrid.timeline.displayed import Displayed


@dataclass(eq=False, repr=False)
class Sweep(Displayed):
    """The clean run, and one run for each fault."""

    clean: Run
    runs: list[Run]

    @cached_property
    def causes(self) -> list[tuple[Finding, Run]]:
        """Each cause's finding, with the ids of all the faults that showed it, and the first run that did."""
        groups: dict[tuple[str, str], list[tuple[Finding, Run]]] = {}
        # An outage fails many writes at once, so any other fault tells the story more simply.
        for run in self.clean, *sorted(self.runs, key=lambda run: any(fault.kind == "outage" for fault in run.plan)):
            for finding in run.findings:
                groups.setdefault((finding.code, finding.cause or finding.message), []).append((finding, run))
        causes = [
            (replace(group[0][0], faults=tuple(dict.fromkeys(run.fault for _, run in group if run.fault))), group[0][1])
            for group in groups.values()
        ]
        return sorted(causes, key=lambda cause: CODES.index(cause[0].code))

    @property
    def findings(self) -> list[Finding]:
        """One for each cause."""
        return [finding for finding, _ in self.causes]

    def __repr__(self) -> str:
        return str(self)

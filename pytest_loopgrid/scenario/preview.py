"""A scenario played for a reader, who is shown what a test would fail on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_loopgrid.report.panel import Note, Panel, Text
from pytest_loopgrid.results import Run, Sweep
from pytest_loopgrid.timeline import Effect
from pytest_loopgrid.timeline.displayed import Displayed, view_of


@dataclass(frozen=True, repr=False)
class Preview(Displayed):
    run: Run
    """The clean one, if the scenario sweeps."""
    sweep: Sweep | None
    ledger: Sequence[Effect]
    mismatches: Sequence[str]
    """How the run differs from what the scenario expects."""

    def __repr__(self) -> str:
        return str(self)


@view_of.register
def _view(preview: Preview) -> Panel:
    panel: Panel = (preview.sweep or preview.run).view()
    notes = [Note(Text("not as the scenario expects", "warn"), words) for words in preview.mismatches]
    return replace(panel, notes=[*panel.notes, *notes])

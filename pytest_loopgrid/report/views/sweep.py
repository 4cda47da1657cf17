"""A sweep: a grid of step by fault, and the runs behind its findings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pytest_loopgrid.report.panel import Panel, Table, Text, counted
from pytest_loopgrid.report.views.run import REPORTED, crash_notes, finding_notes, run_view, verdict
from pytest_loopgrid.results import Run, Sweep
from pytest_loopgrid.timeline.displayed import view_of

_PARTIES = {
    "write": "evidence write",
    "model": "model turn",
    "call": "tool call",
    "effect": "payment",
    "witness": "Sakshi call",
}
_FAULTS = {"lost_reply": "reply lost", "before": "fails before paying", "after": "fails after paying"}


@view_of.register(Sweep)
def sweep_view(sweep: Sweep, excuses: Mapping[str, str] = {}) -> Panel:
    runs = [sweep.clean, *sweep.runs]
    counts = Counter(verdict(run) for run in sweep.runs)
    tally = ", ".join(f"{count} {status.words}" for status, count in counts.most_common()) or "none was tried"
    meaning = f" Reported means that {REPORTED}." if Text("reported", "warn") in counts else ""
    crashes = crash_notes(runs)
    return Panel(
        f"Sweep of {counted(len(sweep.runs), 'fault')}",
        _status(len(sweep.causes), crashed=bool(crashes)),
        f"Clean run: {verdict(sweep.clean).words}. Under faults: {tally}.{meaning}",
        notes=[*crashes, *finding_notes(sweep.causes, excuses)],
        tables=[*_grids(sweep.runs)],
        parts=[replace(run_view(run), folded=True) for run in dict.fromkeys(run for _, run in sweep.causes)],
    )


def _status(findings: int, *, crashed: bool) -> Text:
    if findings:
        return Text(counted(findings, "finding"), "bad")
    return Text("crashed", "bad") if crashed else Text("no findings", "good")


def _grids(runs: Iterable[Run]) -> Iterator[Table]:
    """A table for each party, since each fails in its own ways."""
    parties: dict[str, dict[str, dict[str, Text]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        fault = run.plan[-1]
        party, step, how = fault.point.party, fault.point.label, fault.kind
        if fault.detail:
            party, step = "argument", f"{step}({fault.detail})"
        parties[party][step][how] = verdict(run)
    for party, steps in parties.items():
        faults = [*dict.fromkeys(how for cells in steps.values() for how in cells)]
        headers = [_PARTIES.get(party, party), *(_FAULTS.get(how, how) for how in faults)]
        rows = [[Text(step, "code"), *(cells.get(how, Text("")) for how in faults)] for step, cells in steps.items()]
        yield Table("", headers, rows, grid=True)

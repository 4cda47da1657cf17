"""A sweep: how far it went, its findings, its grid, and the runs behind the findings."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from pytest_loopgrid.report.panel import Note, Panel, Text, counted
from pytest_loopgrid.report.views.grid import grids, tally
from pytest_loopgrid.report.views.run import REPORTED, crash_notes, finding_notes, run_view, verdict
from pytest_loopgrid.results import Run, Sweep
from pytest_loopgrid.timeline.displayed import view_of

_TELLING = 20


@view_of.register(Sweep)
def sweep_view(
    sweep: Sweep, excuses: Mapping[str, str] = {}, rerun: str | None = None, *, parties: Collection[str] | None = None
) -> Panel:
    """With `parties` it has only their grids and no totals, so that a saved view outlasts new kinds of fault."""
    verdicts = {run: verdict(run) for run in sweep.runs}
    crashes = crash_notes([sweep.clean, *sweep.runs], rerun)
    summary = f"{sweep.extent}. Clean run: {verdict(sweep.clean).words}."
    summary += f" Under faults: {tally(verdicts)}." if verdicts else ""
    summary += f" Reported means that {REPORTED}." if Text("reported", "warn") in verdicts.values() else ""
    causes = sweep.causes
    if parties is not None:
        summary, causes = "", [(replace(finding, faults=finding.faults[:1]), run) for finding, run in causes]
        verdicts = {run: verdicts[run] for run in verdicts if len(run.plan) == 1 and run.plan[0].point.party in parties}
    accepted = [
        Note(Text(f"{finding.code} (accepted)", "warn"), finding.message, [Text(f"because {reason}")])
        for finding, reason in sweep.accepted[:_TELLING]
    ]
    return Panel(
        "Sweep",
        _status(sweep, excuses, crashed=bool(crashes)),
        summary,
        notes=[*crashes, *finding_notes(causes, excuses, swept=True, rerun=rerun), *accepted],
        tables=[*grids(verdicts)],
        parts=[replace(run_view(run), folded=True) for run in telling_runs(sweep, excuses)],
    )


def telling_runs(sweep: Sweep, excuses: Mapping[str, str]) -> list[Run]:
    """The first run that crashed, and the simplest run behind each finding."""
    crashed = [run for run in (sweep.clean, *sweep.runs) if run.crash()][:1]
    causes = sorted(sweep.causes, key=lambda cause: cause[0].code in excuses)
    return [*dict.fromkeys([*crashed, *(run for _, run in causes)])][:_TELLING]


def _status(sweep: Sweep, excuses: Mapping[str, str], *, crashed: bool) -> Text:
    if real := [finding for finding in sweep.findings if finding.code not in excuses]:
        return Text(counted(len(real), "finding"), "bad")
    if crashed:
        return Text("crashed", "bad")
    known = len(sweep.findings) + len(sweep.accepted)
    return Text(counted(known, "known finding"), "warn") if known else Text("no findings", "good")

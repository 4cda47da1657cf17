"""One test's part of the report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypedDict

from pytest_loopgrid.report.artifact.bundles import Bundles
from pytest_loopgrid.report.artifact.secrets import Secrets
from pytest_loopgrid.report.failure import missing_words
from pytest_loopgrid.report.html import page_fragment
from pytest_loopgrid.report.panel import Note, Panel, Text, counted
from pytest_loopgrid.report.story import story
from pytest_loopgrid.report.views.run import crash_notes, finding_notes, first_line, run_view
from pytest_loopgrid.report.views.sweep import sweep_view
from pytest_loopgrid.results import Run, Sweep
from pytest_loopgrid.results.evidence import decisions_in
from pytest_loopgrid.results.outcome import Outcome
from pytest_loopgrid.timeline import Effect

_CHAINS = 5


class Entry(TypedDict):
    """Only JSON's types, so that it crosses from an xdist worker."""

    gist: str
    findings: list[str]
    html: str
    bundles: dict[str, str]


def entry(outcome: Outcome, error: BaseException | None) -> Entry:
    """Make it before the harness closes. `error` is what the test raised."""
    logs = [outcome.auditor.log, *(run.auditor.log for sweep in outcome.sweeps for run in (sweep.clean, *sweep.runs))]
    secrets = Secrets(record for log in logs for record in log.records)
    bundles = Bundles(secrets)
    try:
        panel = _test_view(outcome, error, bundles)
    except Exception as trouble:  # A real Core may have gone away, which must not end the whole run.
        panel = Panel("", notes=[Note(Text("not shown", "warn"), f"the evidence could not be read: {trouble!r}")])
    excuses = _excuses(outcome)
    codes = dict.fromkeys(finding.code for finding in outcome.findings)
    return Entry(
        gist=_gist(outcome),
        findings=[f"{code} ({excuses[code]})" if code in excuses else code for code in codes],
        html=page_fragment(secrets.hidden(panel)),
        bundles=bundles.files,
    )


def _test_view(outcome: Outcome, error: BaseException | None, bundles: Bundles) -> Panel:
    log = outcome.auditor.log
    findings, runs = outcome.auditor.findings(), dict[int | None, Run]((run.start, run) for run in outcome.runs)
    found = [(finding, runs.get(log.owners[finding.step])) for finding in findings]
    decisions = decisions_in(log.records, outcome.inspector)
    apart = len(runs) > 1 and len(decisions) > 1  # else a pause, a review and a resume are one story
    steps = [step for step, owner in enumerate(log.owners) if not apart or owner not in runs]
    return Panel(
        "",
        notes=[*_trouble(outcome, error), *crash_notes(outcome.runs), *finding_notes(found, _excuses(outcome))],
        story=story(log, steps, findings),
        tables=bundles.tables(decisions),
        parts=[
            *(replace(run_view(run), title=f"Run {n}", notes=()) for n, run in enumerate(outcome.runs, 1) if apart),
            *(replace(decision.view(), folded=True) for decision in decisions[:_CHAINS]),
            *(_sweep_view(sweep, outcome, bundles) for sweep in outcome.sweeps),
        ],
    )


def _sweep_view(sweep: Sweep, outcome: Outcome, bundles: Bundles) -> Panel:
    """With every run folded beneath the grid: those that show a finding in view, and the rest one level down."""
    views = {
        run: replace(run_view(run), tables=bundles.tables(run.decisions), folded=True)
        for run in (sweep.clean, *sweep.runs)
    }
    telling = [views.pop(run) for run in dict.fromkeys(run for _, run in sweep.causes)]
    rest = Panel(counted(len(views), "other run" if telling else "run"), parts=[*views.values()], folded=True)
    parts = [*(replace(view, folded=place > 0) for place, view in enumerate(telling)), *[rest] * bool(views)]
    return replace(sweep_view(sweep, _excuses(outcome)), parts=parts)


def _trouble(outcome: Outcome, error: BaseException | None) -> Iterator[Note]:
    """Why the test failed, if not for a finding or a crash. A traceback stays out: it may show any variable."""
    if error and error is not outcome.failure:
        yield Note(Text(type(error).__name__, "bad"), first_line(error))
    elif outcome.missing:
        yield Note(Text("missing finding", "bad"), missing_words(outcome))


def _excuses(outcome: Outcome) -> dict[str, str]:
    return dict.fromkeys(outcome.ignored, "ignored") | dict.fromkeys(outcome.expected, "expected")


def _gist(outcome: Outcome) -> str:
    if outcome.sweeps:
        return f"{counted(sum(len(sweep.runs) for sweep in outcome.sweeps), 'fault')} swept"
    paid = sum(isinstance(record, Effect) and record.status == "paid" for record in outcome.auditor.log.records)
    reported = ", missing evidence reported" * any(run.verdict == "reported" for run in outcome.runs)
    return (counted(paid, "payment") if paid else "nothing paid") + reported

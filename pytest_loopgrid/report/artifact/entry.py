"""One test's part of the report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypedDict

from pytest_loopgrid.report.artifact.bundles import Bundles
from pytest_loopgrid.report.artifact.secrets import Secrets
from pytest_loopgrid.report.failure import MismatchError, missing_words
from pytest_loopgrid.report.html import page_fragment
from pytest_loopgrid.report.panel import Note, Panel, Text, counted
from pytest_loopgrid.report.story import story
from pytest_loopgrid.report.views.run import crash_notes, finding_notes, run_view, verdict
from pytest_loopgrid.report.views.sweep import sweep_view, telling_runs
from pytest_loopgrid.results import Run, Sweep
from pytest_loopgrid.results.evidence import decisions_in
from pytest_loopgrid.results.outcome import Outcome
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.timeline import Effect

_CHAINS = 5
_OTHER_RUNS = 100


class Entry(TypedDict):
    """Only JSON's types, so that it crosses from an xdist worker."""

    gist: str
    findings: dict[str, str]
    """For each code, why it fails no test, or nothing if it does."""
    html: str
    bundles: dict[str, str]


def entry(outcome: Outcome, error: BaseException | None) -> Entry:
    """Make it before the harness closes. `error` is what the test raised."""
    auditors = dict.fromkeys([outcome.auditor, *(run.auditor for run in outcome.every_run)])
    secrets = Secrets(record for auditor in auditors for record in auditor.log.records)
    bundles = Bundles(secrets)
    try:
        panel = _test_view(outcome, error, bundles)
    except Exception as trouble:  # A real Core may have gone away, which must not end the whole run.
        panel = Panel("", notes=[Note(Text("not shown", "warn"), f"the evidence could not be read: {trouble!r}")])
    excuses = _excuses(outcome)
    findings = {finding.code: "accepted" for sweep in outcome.sweeps for finding, _ in sweep.accepted}
    findings |= {finding.code: excuses.get(finding.code, "") for finding in outcome.findings}
    return Entry(
        gist=_gist(outcome),
        findings=dict(sorted(findings.items(), key=lambda item: bool(item[1]))),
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
    notes = [*_trouble(outcome, error), *crash_notes(outcome.runs), *finding_notes(found, _excuses(outcome))]
    if error and outcome.rerun and (notes or not outcome.sweeps):  # a sweep gives each of its findings a command
        notes.append(Note(Text("Rerun", "quiet"), "", [Text(outcome.rerun, "code")]))
    return Panel(
        "",
        notes=notes,
        story=story(log, steps, findings),
        tables=bundles.tables(decisions),
        parts=[
            *(replace(run_view(run), title=f"Run {n}", notes=()) for n, run in enumerate(outcome.runs, 1) if apart),
            *(replace(decision.view(), folded=True) for decision in decisions[:_CHAINS]),
            *(_sweep_view(sweep, outcome, bundles) for sweep in outcome.sweeps),
        ],
    )


def _sweep_view(sweep: Sweep, outcome: Outcome, bundles: Bundles) -> Panel:
    """The gravest run comes before the grid. Those of other findings are folded, and the rest one level down."""

    def view(run: Run) -> Panel:
        return replace(run_view(run), tables=bundles.tables(run.decisions), folded=True)

    excuses = _excuses(outcome)
    telling = telling_runs(sweep, excuses)
    panel = sweep_view(sweep, excuses, outcome.rerun)
    parts = [replace(view(run), folded=place > 0) for place, run in enumerate(telling)]
    parts += [Panel("Each fault", tables=panel.tables)] if telling else []
    worst_first = sorted(sweep.runs, key=lambda run: verdict(run).tone != "bad")
    if others := [run for run in (sweep.clean, *worst_first) if run not in telling]:
        title = counted(len(others), "other run" if telling else "run")
        summary = f"These are the first {_OTHER_RUNS}, failing ones first." if len(others) > _OTHER_RUNS else ""
        parts.append(Panel(title, summary=summary, parts=[*map(view, others[:_OTHER_RUNS])], folded=True))
    return replace(panel, tables=() if telling else panel.tables, parts=parts)


def _trouble(outcome: Outcome, error: BaseException | None) -> Iterator[Note]:
    """Why the test failed, if not for a finding or a crash. A traceback stays out: it may show any variable."""
    if isinstance(error, MismatchError):
        yield from (Note(Text("not as expected", "bad"), line) for line in error.mismatches)
    elif error and error is not outcome.failure:
        yield Note(Text(type(error).__name__, "bad"), errors.reason(error))
        return
    if outcome.missing:
        yield Note(Text("missing finding", "bad"), missing_words(outcome))


def _excuses(outcome: Outcome) -> dict[str, str]:
    return dict.fromkeys(outcome.ignored, "ignored") | dict.fromkeys(outcome.expected, "expected")


def _gist(outcome: Outcome) -> str:
    if outcome.sweeps:
        return f"{counted(sum(len(sweep.runs) + 1 for sweep in outcome.sweeps), 'run')} swept"
    paid = sum(isinstance(record, Effect) and record.status == "paid" for record in outcome.auditor.log.records)
    reported = ", missing evidence reported" * any(run.verdict == "reported" for run in outcome.runs)
    return (counted(paid, "payment") if paid else "nothing paid") + reported

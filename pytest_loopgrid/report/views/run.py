"""A run: its verdict, its findings, and what happened beside what the evidence says."""

import traceback
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from pytest_loopgrid.report.hints import hint
from pytest_loopgrid.report.panel import Note, Panel, Text, Tone, counted
from pytest_loopgrid.report.story import Row, first_swallowed, story
from pytest_loopgrid.results import Finding, Run
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.timeline import RunEnded
from pytest_loopgrid.timeline.displayed import view_of

_NOTES = 20
_TONES: dict[str, Tone] = {"safe": "good", "reported": "warn", "violation": "bad"}
REPORTED = "some evidence is missing, through a failure that no app could have prevented"


@view_of.register
def run_view(run: Run) -> Panel:
    findings = run.findings
    return Panel(
        f"Run under {run.fault}" if run.fault else "Run",
        verdict(run),
        f"{REPORTED.capitalize()}." if run.verdict == "reported" else "",
        notes=[*crash_notes([run]), *finding_notes([(finding, run) for finding in findings])],
        story=run_rows(run, findings),
    )


def verdict(run: Run) -> Text:
    """An app that crashed has not shown that it is safe."""
    if run.verdict != "violation" and run.crash():
        return Text("crashed", "bad")
    return Text(run.verdict, _TONES[run.verdict])


def run_rows(run: Run, findings: Iterable[Finding]) -> list[Row]:
    rows = story(run.auditor.log, run.steps, findings)
    if len(decisions := run.decisions) == 1:
        record = decisions[0].record
        signatures = "valid" if record["verification"]["valid"] else "INVALID"
        ending = next(row for row in reversed(rows) if isinstance(row.record, RunEnded))
        ending.evidence.append(f"{record['summary']['lifecycle']['state']}, signatures {signatures}")
    return rows


def finding_notes(found: Sequence[tuple[Finding, Run | None]], excuses: Mapping[str, str] = {}) -> list[Note]:
    """The first findings with their usual fixes. `excuses` says, by code, why a finding fails no test."""
    notes, advised = [], set[str | None]()
    for finding, run in found[:_NOTES]:
        swallowed = first_swallowed(run.timeline) if run else None
        advice = hint(finding, swallowed.error if swallowed else None)
        asides = [under(finding) if finding.faults else None, None if advice in advised else advice]
        advised.add(advice)
        excuse = excuses.get(finding.code)
        label = Text(f"{finding.code} ({excuse})", "warn") if excuse else Text(finding.code, "bad")
        notes.append(Note(label, finding.message, [*filter(None, asides)]))
    if rest := Counter(finding.code for finding, _ in found[_NOTES:]):
        words = ", ".join(f"{count:,} {code}" for code, count in rest.items())
        notes.append(Note(Text(counted(rest.total(), "more finding"), "quiet"), words))
    return notes


def crash_notes(runs: Iterable[Run]) -> list[Note]:
    """One for the first run that crashed, if any did."""
    for run in runs:
        if error := run.crash():
            place = f" at {location}" if (location := errors.location(error)) else ""
            words = f"{crash_words(run, error)}{place}: {first_line(error)}"
            return [Note(Text("crash", "bad"), words, [f"under {run.fault}"] if run.fault else [])]
    return []


def crash_words(run: Run, error: BaseException) -> str:
    if isinstance(error, errors.ErrorResult):
        return "the app returned an error"
    swallowed = "" if error is run.error else f", which {errors.catcher(error)} swallowed"
    return f"the app raised {type(error).__name__}{swallowed}"


def under(finding: Finding) -> str:
    more = f" and {len(finding.faults) - 3} more" if len(finding.faults) > 3 else ""
    return f"under {', '.join(finding.faults[:3])}{more}"


def first_line(error: BaseException) -> str:
    return traceback.format_exception_only(error)[0].partition(": ")[2].partition("\n")[0]

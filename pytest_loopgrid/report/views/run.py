"""A run: its verdict, its findings, and what happened beside what the evidence says."""

import shlex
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
_PLANS_NAMED, _PLANS_WIDTH = 3, 100
_TONES: dict[str, Tone] = {"safe": "good", "reported": "warn", "crashed": "bad", "violation": "bad"}
REPORTED = "some evidence is missing, through a failure that no app could have prevented"
CLEAN = "in the clean run, with no fault"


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
    return Text(verdict := run.verdict, _TONES[verdict])


def run_rows(run: Run, findings: Iterable[Finding]) -> list[Row]:
    rows = story(run.auditor.log, run.steps, findings)
    if len(decisions := run.decisions) == 1:
        record = decisions[0].record
        signatures = "valid" if record["verification"]["valid"] else "INVALID"
        ending = next(row for row in reversed(rows) if isinstance(row.record, RunEnded))
        ending.evidence.append(f"{record['summary']['lifecycle']['state']}, signatures {signatures}")
    return rows


def finding_notes(
    found: Sequence[tuple[Finding, Run | None]],
    excuses: Mapping[str, str] = {},
    *,
    swept: bool = False,
    rerun: str | None = None,
) -> list[Note]:
    """The first findings with their usual fixes. `excuses` says, by code, why a finding fails no test."""
    found = sorted(found, key=lambda each: each[0].code in excuses)
    notes, advised = [], set[Text]()
    for finding, run in found[:_NOTES]:
        excuse, fix = excuses.get(finding.code), advice(finding, run)
        asides = [Text(under(finding, run))] if swept and run else []
        asides += lines_to_add(finding)
        asides += [] if advised.issuperset(fix) else fix
        advised.update(fix)
        if rerun and not excuse:
            asides.append(Text(rerun_command(rerun, run), "code"))
        label = Text(f"{finding.code} ({excuse})", "warn") if excuse else Text(finding.code, "bad")
        notes.append(Note(label, headline(finding), asides))
    if rest := Counter(finding.code for finding, _ in found[_NOTES:]):
        words = ", ".join(f"{count:,} {code}" for code, count in rest.items())
        notes.append(Note(Text(counted(rest.total(), "more finding"), "quiet"), words))
    return notes


def headline(finding: Finding) -> str:
    return finding.message.partition("\n")[0]


def lines_to_add(finding: Finding) -> list[Text]:
    return [Text(line.strip(), "code") for line in finding.message.split("\n")[1:]]


def advice(finding: Finding, run: Run | None) -> list[Text]:
    """The usual fix: a sentence, and then any lines to add."""
    swallowed = first_swallowed(run.timeline) if run else None
    lines = (hint(finding, swallowed.error if swallowed else None) or "").splitlines()
    return [Text(line, "code" if place else None) for place, line in enumerate(lines)]


def crash_notes(runs: Iterable[Run], rerun: str | None = None) -> list[Note]:
    """One for the first run that crashed, if any did."""
    for run in runs:
        if error := run.crash():
            place = f" at {location}" if (location := errors.location(error)) else ""
            asides = [Text(f"under {run.fault}")] if run.fault else []
            asides += [Text(rerun_command(rerun, run), "code")] if rerun else []
            return [Note(Text("crash", "bad"), f"{crash_words(run, error)}{place}: {errors.reason(error)}", asides)]
    return []


def crash_words(run: Run, error: BaseException) -> str:
    if isinstance(error, errors.ErrorResult):
        return "the app returned an error"
    swallowed = "" if error is run.error else f", which {errors.catcher(error)} swallowed"
    return f"the app raised {type(error).__name__}{swallowed}"


def under(finding: Finding, run: Run) -> str:
    """When a sweep met it. `run` is the simplest that shows it, and no fault is to blame if that one had none."""
    if not run.plan:
        return CLEAN
    named = [*finding.faults[:_PLANS_NAMED]]
    while len(named) > 1 and len(", ".join(named)) > _PLANS_WIDTH:
        named.pop()
    more = len(finding.faults) - len(named)
    return f"under {', '.join(named)}{f' and {more:,} more' if more else ''}"


def rerun_command(test: str, run: Run | None) -> str:
    """`test` is the command for the whole test."""
    return f"{test} {shlex.quote(f'--loopgrid-fault={run.fault}')}" if run and run.fault else test

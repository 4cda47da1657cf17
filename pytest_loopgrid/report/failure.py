"""The one screen that a failing test prints."""

import shlex
from collections import Counter
from collections.abc import Iterator

from pytest_loopgrid.report.hints import hint
from pytest_loopgrid.report.story import first_swallowed, story, swallowed_words
from pytest_loopgrid.report.text import printable, rows_text
from pytest_loopgrid.report.views.run import crash_words, first_line, run_rows, under
from pytest_loopgrid.results import Finding, Run
from pytest_loopgrid.results.outcome import Outcome
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.runtime.adapters import adapters

_LISTED = 6


def failure_text(outcome: Outcome) -> str:
    """The gravest problem in full, and a line for each other."""
    faulted, crashed = outcome.faulted, outcome.crashed
    parts = [_crash(run) for run in crashed[:1]]
    if outcome.missing:
        parts.append(missing_words(outcome))
    # A crash leaves the script unplayed; saying so would only hide the cause.
    faulted = [finding for finding in faulted if not crashed or finding.code != "unplayed"]
    run = crashed[0] if crashed else outcome.every_run[-1] if outcome.every_run else None
    if faulted:
        run = _run_of(faulted[0], outcome)
        parts.append(_headline(faulted[0]))
    elif not crashed and outcome.sweeps:
        run = outcome.sweeps[-1].clean
    parts.append(table := _table(outcome, run, faulted[:1]))
    parts.append("\n".join(_advice(outcome, run, faulted, table)))
    parts.append("\n".join(_others(faulted[1:])))
    return _joined(parts)


def background_text(outcome: Outcome) -> str:
    """For a test that failed in its own body: the last run, its crash and its findings."""
    run = outcome.runs[-1] if outcome.runs else None
    findings = outcome.faulted
    parts = [_crash(each) for each in outcome.crashed[:1]]
    parts += ["\n".join(map(_headline, findings[:_LISTED])), _table(outcome, run, findings)]
    return _joined(parts)


def missing_words(outcome: Outcome) -> str:
    found = ", ".join(sorted({finding.code for finding in outcome.findings})) or "nothing"
    return f"expected {', '.join(outcome.missing)}, but the audit found {found}"


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, [*parts, *(adapter.note() for adapter in adapters())]))


def _run_of(finding: Finding, outcome: Outcome) -> Run | None:
    swept = (run for sweep in outcome.sweeps for cause, run in sweep.causes if cause is finding)
    return next(swept, None) or next((run for run in outcome.runs if finding.step in run.steps), None)


def _headline(finding: Finding) -> str:
    line = printable(str(finding))
    line = line if len(line) <= 500 else line[:497] + "..."
    return f"{line}\n  {printable(under(finding))}" if finding.faults else line


def _table(outcome: Outcome, run: Run | None, findings: list[Finding]) -> str:
    log = outcome.auditor.log
    if run and (run.auditor.log is not log or len(log.runs) == 1 or len(run.decisions) > 1):
        rows = run_rows(run, findings)
    else:  # a pause, a review and a resume are one story
        rows = story(log, range(len(log.records)), findings)
    return rows_text(rows) if rows else ""


def _advice(outcome: Outcome, run: Run | None, faulted: list[Finding], table: str) -> Iterator[str]:
    swallowed = first_swallowed(run.timeline if run else outcome.auditor.log.records)
    if swallowed and not (swallowed.injected and swallowed_words(swallowed.error) in table):
        yield printable(f"First {swallowed_words(swallowed.error)}: {_message(swallowed.error)}")
    if faulted and (advice := hint(faulted[0], swallowed.error if swallowed else None)):
        yield advice
    if run and run.fault:
        option = shlex.quote(printable(f"--loopgrid-fault={run.fault}"))
        yield f"Rerun: {printable(outcome.rerun)} {option}" if outcome.rerun else f"Fault: {printable(run.fault)}"
    elif outcome.rerun:
        yield f"Rerun: {printable(outcome.rerun)}"


def _others(findings: list[Finding]) -> Iterator[str]:
    for finding in findings[:_LISTED]:
        yield f"Also {_headline(finding)}"
    if rest := Counter(finding.code for finding in findings[_LISTED:]):
        yield "And " + ", ".join(f"{count} more {code}" for code, count in rest.items())


def _crash(run: Run) -> str:
    crash = run.crash()
    assert crash
    fault = f" under {printable(run.fault)}" if run.fault else ""
    lines = [f"{printable(crash_words(run, crash))}{fault}: {_message(crash)}"]
    for error in reversed([*errors.chain(crash)][:3]):
        for frame in errors.user_frames(error)[-5:]:
            lines.append(f"  {errors.short_path(frame.filename)}:{frame.lineno} in {frame.name}\n    {frame.line}")
        if error is not crash:
            lines.append(f"  {type(error).__name__}: {_message(error)}, which led to")
    if crash is run.error and not errors.is_programming_error(crash, reached_test=True):
        lines.append("If it should, say so with raises=..., or with run.assert_blocked(...).")
    return "\n".join(lines)


def _message(error: BaseException) -> str:
    return printable(first_line(error)[:300])

"""The one screen that a failing test prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_loopgrid.report.story import first_swallowed, story, swallowed_words
from pytest_loopgrid.report.text import rows_text, sentence
from pytest_loopgrid.report.views.run import (
    CLEAN,
    advice,
    crash_words,
    headline,
    lines_to_add,
    rerun_command,
    run_rows,
    under,
)
from pytest_loopgrid.results import AuditError, Finding, Run
from pytest_loopgrid.results.outcome import Outcome
from pytest_loopgrid.runtime import errors
from pytest_loopgrid.runtime.adapters import adapters

_LISTED = 6


class MismatchError(AuditError):
    """A run was not as its scenario expects. Each of `mismatches` begins with its file and line."""

    def __init__(self, outcome: Outcome, mismatches: Sequence[str]) -> None:
        super().__init__(failure_text(outcome, mismatches), outcome.faulted)
        self.mismatches = mismatches


def failure_text(outcome: Outcome, mismatches: Sequence[str] = ()) -> str:
    """The gravest problem in full, and a line for each other."""
    crashed, run = outcome.crashed, failing_run(outcome)
    # A crash leaves the script unplayed; saying so would only hide the cause.
    faulted = [finding for finding in outcome.faulted if not crashed or finding.code != "unplayed"]
    parts = [_crash(each, outcome) for each in crashed[:1]]
    parts.append(missing_words(outcome) if outcome.missing else "")
    parts += [_headline(finding, outcome) for finding in faulted[:1]]
    parts.append("\n".join(map(sentence, mismatches)))
    parts.append(table := _table(outcome, run, faulted[:1]))
    parts.append("\n".join(_advice(outcome, run, faulted, table)))
    parts.append("\n".join(_others(outcome, faulted[1:], run)))
    return _joined(parts)


def background_text(outcome: Outcome) -> str:
    """For a test that failed in its own body: the last run, its crash and its findings."""
    run = outcome.runs[-1] if outcome.runs else None
    findings = outcome.faulted
    parts = [_crash(each, outcome) for each in outcome.crashed[:1]]
    parts += ["\n".join(_headline(finding, outcome) for finding in findings[:_LISTED]), _table(outcome, run, findings)]
    return _joined(parts)


def gravest(outcome: Outcome) -> Finding | None:
    """The finding that a failure shows in full."""
    has_crashed = bool(outcome.crashed)
    return next((each for each in outcome.faulted if not has_crashed or each.code != "unplayed"), None)


def failing_run(outcome: Outcome) -> Run | None:
    """The run that a failure shows."""
    if finding := gravest(outcome):
        return _swept_run(finding, outcome) or next((run for run in outcome.runs if finding.step in run.steps), None)
    last = [sweep.clean for sweep in outcome.sweeps[-1:]] or outcome.runs[-1:]
    return next(iter(outcome.crashed or last), None)


def missing_words(outcome: Outcome) -> str:
    found = ", ".join(sorted({finding.code for finding in outcome.findings})) or "nothing"
    return f"expected {', '.join(outcome.missing)}, but the audit found {found}"


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, [*parts, *(adapter.note() for adapter in adapters())]))


def _swept_run(finding: Finding, outcome: Outcome) -> Run | None:
    return next((run for sweep in outcome.sweeps for cause, run in sweep.causes if cause is finding), None)


def _headline(finding: Finding, outcome: Outcome) -> str:
    run = _swept_run(finding, outcome)
    lines = [f"{finding.code}: {headline(finding)}", *(f"    {line}" for line in lines_to_add(finding))]
    return "\n".join(map(sentence, [*lines, f"  {under(finding, run)}"] if run else lines))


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
        yield sentence(f"First {swallowed_words(swallowed.error)}: {errors.reason(swallowed.error)}")
    for line in advice(faulted[0], run) if faulted else ():
        yield sentence(f"    {line}" if line.tone == "code" else line.words)
    if outcome.rerun:
        yield sentence(f"Rerun: {rerun_command(outcome.rerun, run)}")
    elif run and run.fault:
        yield sentence(f"Fault: {run.fault}")


def _others(outcome: Outcome, findings: list[Finding], shown: Run | None) -> Iterator[str]:
    """Each with what it alone needs: a line to add, or the command for another run."""
    commanded = {shown.fault if shown else None, None}
    for finding in findings[:_LISTED]:
        run = _swept_run(finding, outcome)
        yield f"Also {_headline(finding, outcome)}"
        yield from (sentence(f"    {line}") for line in advice(finding, run) if line.tone == "code")
        if outcome.rerun and run and run.fault not in commanded:
            commanded.add(run.fault)
            yield sentence(f"  rerun: {rerun_command(outcome.rerun, run)}")
    if rest := Counter(finding.code for finding in findings[_LISTED:]):
        yield "And " + ", ".join(f"{count} more {code}" for code, count in rest.items())


def _crash(run: Run, outcome: Outcome) -> str:
    crash = run.crash()
    assert crash
    is_clean = any(run is sweep.clean for sweep in outcome.sweeps)
    lines = [f"{crash_words(run, crash)}{f' under {run.fault}' if run.fault else ''}: {errors.reason(crash)}"]
    lines += [f"  {CLEAN}"] if is_clean else []
    for error in reversed(errors.causes_shown(crash)[:3]):
        for frame in errors.user_frames(error)[-5:]:
            lines += [f"  {errors.short_path(frame.filename)}:{frame.lineno} in {frame.name}", f"    {frame.line}"]
        if error is not crash:
            lines.append(f"  {type(error).__name__}: {errors.reason(error)}, which led to")
    if crash is run.error and not errors.is_programming_error(crash, reached_test=True):
        lines.append("If it should, say so with raises=..., or with run.assert_blocked(...).")
    return "\n".join(map(sentence, lines))

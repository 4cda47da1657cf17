"""Plain-text views."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from pytest_loopgrid.report.story import Row, story

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Run, Sweep

_WIDTH = 64
_ROWS = 16


def run_text(run: "Run") -> str:
    findings = [printable(str(finding)) for finding in run.findings]
    table = rows_text(run_rows(run, [finding.step for finding in run.findings]))
    return "\n".join([f"Run: {run.verdict}" + (f" under {run.fault}" if run.fault else ""), *findings, "", table])


def sweep_text(sweep: "Sweep") -> str:
    verdicts = Counter(run.verdict for run in sweep.runs)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    return "\n".join([f"Sweep of {len(sweep.runs)} faults: {counts}", *(printable(str(f)) for f in sweep.findings)])


def run_rows(run: "Run", marked: Collection[int]) -> list[Row]:
    rows = story(run.auditor.log, run.steps, marked)
    if len(decisions := run.decisions) == 1:
        record = decisions[0].record
        signatures = "valid" if record["verification"]["valid"] else "INVALID"
        ending = next(row for row in reversed(rows) if row.happened.startswith(("app raises", "app returns")))
        ending.evidence.append(f"{record['summary']['lifecycle']['state']}, signatures {signatures}")
    return rows


def rows_text(rows: Sequence[Row]) -> str:
    """At most a screenful, around the first marked row."""
    centre = next((place for place, row in enumerate(rows) if row.marked), len(rows))
    first = max(0, min(centre - _ROWS * 2 // 3, len(rows) - _ROWS))
    shown = rows[first : first + _ROWS]
    digits = len(str(first + len(shown)))
    # A swallowed exception's file and line must stay whole, so a row with no evidence may run on.
    width = max(len(_cut(row.happened)) for row in [Row("what happened", ["-"]), *shown] if row.evidence)
    lines = [f"{'':{digits + 4}}{'what happened':{width}}   what the signed evidence says"]
    lines += [f"{'':{digits + 4}}... {first} earlier steps"] if first else []
    for number, row in enumerate(shown, first + 1):
        left = _cut(row.happened, _WIDTH if row.evidence else 2 * _WIDTH)
        right = _cut(", ".join(row.evidence), 2 * _WIDTH)
        lines.append(f"{'>' if row.marked else ' '} {number:{digits}}  {left:{width}}   {right}".rstrip())
    if later := len(rows) - first - len(shown):
        lines.append(f"{'':{digits + 4}}... {later} later steps")
    return "\n".join(lines)


def printable(text: str) -> str:
    """Spell out control characters, so that a model's or a tool's text cannot steer the terminal or fake a line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _cut(text: str, width: int = _WIDTH) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."

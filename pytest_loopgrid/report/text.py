"""Lays a panel out as plain text."""

from collections.abc import Iterator, Sequence

from pytest_loopgrid.report.panel import Panel, Table
from pytest_loopgrid.report.story import Row, window
from pytest_loopgrid.timeline.displayed import as_text

_WIDTH = 64
_ROWS = 16
_TABLE_ROWS = 40


@as_text.register
def panel_text(panel: Panel) -> str:
    status = f": {panel.status}" if panel.status else ""
    lines = [f"{panel.title}{status}", panel.summary]
    for note in panel.notes:
        lines += [f"{note.label}: {note.words}", *(f"  {aside}" for aside in note.asides)]
    parts = ["\n".join(cut(line, 500) for line in lines if line), rows_text(panel.story) if panel.story else ""]
    parts += ["\n".join(_table_lines(table)) for table in panel.tables]
    parts += [panel_text(part) for part in panel.parts if not part.folded]
    return "\n\n".join(filter(None, parts))


def rows_text(rows: Sequence[Row]) -> str:
    """At most a screenful, around the first row with a finding."""
    places = window(rows, _ROWS)
    first, shown = places.start, rows[places.start : places.stop]
    digits = len(str(places.stop))
    # A swallowed exception's file and line must stay whole, so a row with no evidence may run on.
    width = max(len(cut(row.happened)) for row in [Row("what happened", ["-"]), *shown] if row.evidence)
    lines = [f"{'':{digits + 4}}{'what happened':{width}}   what the signed evidence says"]
    lines += [f"{'':{digits + 4}}... {first} earlier steps"] if first else []
    for number, row in enumerate(shown, first + 1):
        left = cut(row.happened, _WIDTH if row.evidence else 2 * _WIDTH)
        right = cut(", ".join(row.evidence), 2 * _WIDTH)
        lines.append(f"{'>' if row.codes else ' '} {number:{digits}}  {left:{width}}   {right}".rstrip())
    if later := len(rows) - places.stop:
        lines.append(f"{'':{digits + 4}}... {later} later steps")
    return "\n".join(lines)


def printable(text: str) -> str:
    """Spell out control characters, so that a model's or a tool's text cannot steer the terminal or fake a line."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def cut(text: str, width: int = _WIDTH) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def _table_lines(table: Table) -> Iterator[str]:
    rows = [[cut(str(cell)) for cell in row] for row in (table.headers, *table.rows[:_TABLE_ROWS]) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if table.caption:
        yield cut(table.caption, 2 * _WIDTH)
    for row in rows:
        yield "  " + "   ".join(map(str.ljust, row, widths)).rstrip()
    if len(table.rows) > _TABLE_ROWS:
        yield f"  ... {len(table.rows) - _TABLE_ROWS} more rows"

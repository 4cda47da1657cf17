"""Lays a panel out as plain text."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from textwrap import wrap

from pytest_loopgrid.report.panel import Note, Panel, Table
from pytest_loopgrid.report.story import Row, headers, window
from pytest_loopgrid.timeline.displayed import as_text
from pytest_loopgrid.timeline.quoting import ELLIPSIS, printable

_WIDTH, _LANE_WIDTH = 64, 40
_ROWS, _ROWS_IN_LANES = 16, 32
_TABLE_ROWS = 40
_LONGEST = 3000


@as_text.register
def panel_text(panel: Panel) -> str:
    status = f": {panel.status}" if panel.status else ""
    lines = [f"{panel.title}{status}", panel.summary, *(line for note in panel.notes for line in _note_lines(note))]
    parts = ["\n".join(sentence(line) for line in lines if line), rows_text(panel.story) if panel.story else ""]
    parts += ["\n".join(_table_lines(table)) for table in panel.tables]
    parts += [panel_text(part) for part in panel.parts if not part.folded]
    return "\n\n".join(filter(None, parts))


def rows_text(rows: Sequence[Row]) -> str:
    """At most a screenful, around the first row with a finding."""
    lanes, evidence = headers(rows)
    places = window(rows, _ROWS if len(lanes) == 1 else _ROWS_IN_LANES)
    digits = len(str(places.stop))
    margin = " " * (digits + 4)
    lines = [(margin, [*lanes, evidence])]
    lines += [(margin, [f"... {places.start} earlier steps"])] if places.start else []
    for place in places:
        row = rows[place]
        first, *rest = _cells(row, len(lanes))
        lines += [(f"{'>' if row.codes else ' '} {place + 1:{digits}}  ", first), *((margin, each) for each in rest)]
    if later := len(rows) - places.stop:
        lines.append((margin, [f"... {later} later steps"]))
    widths = [max(len(cells[lane]) for _, cells in lines if len(cells) > 1) for lane in range(len(lanes))]
    return "\n".join((start + "   ".join(map(str.ljust, cells, [*widths, 0]))).rstrip() for start, cells in lines)


def sentence(text: str) -> str:
    """Whole, since its values are short already. Only one that quotes a flood of text loses its middle."""
    return printable(text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}{ELLIPSIS}{text[-_LONGEST // 2 :]}")


def _cells(row: Row, lanes: int) -> list[list[str]]:
    """A row's lines. One with nothing to its right runs on."""
    happened = sentence(row.happened)
    if (lanes == 1 or row.lane is None) and not row.evidence:
        return [[happened]]
    left = _wrapped(happened, _WIDTH if lanes == 1 else _LANE_WIDTH)
    right = _wrapped(sentence(", ".join(row.evidence)), 2 * _WIDTH)
    return [
        [*(words if lane == (row.lane or 0) else "" for lane in range(lanes)), evidence]
        for words, evidence in zip_longest(left, right, fillvalue="")
    ]


def _wrapped(text: str, width: int) -> list[str]:
    """A word stays whole, since it may be a file and line."""
    return wrap(text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _note_lines(note: Note) -> list[str]:
    return [f"{note.label}: {note.words}", *(f"  {aside}" for aside in note.asides)]


def _table_lines(table: Table) -> Iterator[str]:
    rows = [[sentence(str(cell)) for cell in row] for row in (table.headers, *table.rows[:_TABLE_ROWS]) if row]
    widths = [min(max(map(len, column)), _WIDTH) for column in zip(*rows, strict=True)]
    if table.caption:
        yield sentence(table.caption)
    for row in rows:
        yield "  " + "   ".join(map(str.ljust, row, widths)).rstrip()
    if len(table.rows) > _TABLE_ROWS:
        yield f"  ... {len(table.rows) - _TABLE_ROWS} more rows"
    if table.footer:
        yield f"  {table.footer}"

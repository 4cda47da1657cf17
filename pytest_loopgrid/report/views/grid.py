"""A sweep's runs at a glance: a grid of step by fault, and the worst of the runs that had several faults."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pytest_loopgrid.faults import Fault
from pytest_loopgrid.report.panel import Table, Text, counted
from pytest_loopgrid.results import Run
from pytest_loopgrid.timeline.quoting import brief

_COLUMNS, _ROWS, _COMBINATIONS, _DETAILS = 6, 12, 8, 2
_WORST_FIRST = "bad", "warn", "good"
_PARTIES = {
    "write": "evidence write",
    "model": "model turn",
    "call": "tool call",
    "effect": "payment",
    "witness": "Sakshi call",
    "stripe": "Stripe call",
}
_FAULTS = {
    "lost_reply": "reply lost",
    "before": "fails before paying",
    "after": "fails after paying",
    "slow": "reply too slow",
    "held": "overtaken",
    "overlap": "second delivery",
}

Verdicts = Mapping[Run, Text]


def grids(verdicts: Verdicts) -> Iterator[Table]:
    """Tables for each party, since each fails in its own ways."""
    parties: dict[str, dict[str, dict[str, dict[Fault, Text]]]] = defaultdict(lambda: defaultdict(dict))
    for run, verdict in verdicts.items():
        if len(run.plan) == 1:
            [fault] = run.plan
            parties[fault.point.party][fault.point.label].setdefault(fault.kind, {})[fault] = verdict
    for party, steps in parties.items():
        kinds = [*dict.fromkeys(kind for cells in steps.values() for kind in cells)]
        for first in range(0, len(kinds), _COLUMNS):
            yield _grid(party, kinds[first : first + _COLUMNS], steps)
    if several := {run: verdict for run, verdict in verdicts.items() if len(run.plan) > 1}:
        yield _combinations(several, verdicts)


def tally(verdicts: Verdicts) -> str:
    return ", ".join(f"{count:,} {verdict.words}" for verdict, count in Counter(verdicts.values()).most_common())


def _grid(party: str, kinds: Sequence[str], steps: Mapping[str, Mapping[str, Mapping[Fault, Text]]]) -> Table:
    """Of many steps it keeps the worst, in their order."""
    rows = [
        [Text(step, "code"), *(_cell(cells[kind]) if kind in cells else Text("") for kind in kinds)]
        for step, cells in steps.items()
        if cells.keys() & kinds
    ]
    ranked = sorted(range(len(rows)), key=lambda place: min(map(_rank, rows[place])))
    left_out = [rows[place] for place in ranked[_ROWS:]]
    failing = sum(any(cell.tone == "bad" for cell in row) for row in left_out)
    footer = f"{counted(len(left_out), 'more step')}, {failing or 'none'} failing" if left_out else ""
    headers = [_PARTIES.get(party, party), *(_FAULTS.get(kind, kind.replace("_", " ")) for kind in kinds)]
    return Table("", headers, [rows[place] for place in sorted(ranked[:_ROWS])], grid=True, footer=footer)


def _cell(verdicts: Mapping[Fault, Text]) -> Text:
    """The worst of one kind of fault at one step, such as of each argument that the model could get wrong."""
    worst = min(verdicts.values(), key=_rank)
    details = [brief(fault.detail, 24) for fault, verdict in verdicts.items() if verdict == worst and fault.detail]
    if worst.tone == "bad" and details:
        more = f" +{len(details) - _DETAILS}" if len(details) > _DETAILS else ""
        return Text(f"{worst.words}: {', '.join(details[:_DETAILS])}{more}", worst.tone)
    return worst


def _combinations(several: Verdicts, verdicts: Verdicts) -> Table:
    """Lists those that fail though no single fault of theirs does."""
    alone = {run.plan[0] for run, verdict in verdicts.items() if len(run.plan) == 1 and verdict.tone == "bad"}
    failing = [run for run, verdict in several.items() if verdict.tone == "bad" and alone.isdisjoint(run.plan)]
    rows = [
        [Text(" + ".join(fault.id for fault in run.plan), "code"), several[run]]
        for run in sorted(failing, key=lambda run: len(run.plan))[:_COMBINATIONS]
    ]
    return Table(
        f"{counted(len(several), 'run')} with several faults: {tally(several)}",
        ["faults that fail only together", "verdict"] if rows else [],
        rows,
        footer=f"{len(failing) - len(rows):,} more" if len(failing) > len(rows) else "",
    )


def _rank(verdict: Text) -> int:
    return _WORST_FIRST.index(verdict.tone) if verdict.tone in _WORST_FIRST else len(_WORST_FIRST)

"""The lines that end a pytest run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_loopgrid.timeline.quoting import printable

_SWEEPS = 10


def lines(tallies: Sequence[tuple[str, dict[str, Any]]], *, verbose: bool) -> Iterator[str]:
    """`tallies` has each audited test's id, and what `results` counted for it."""

    def counts(key: str) -> Counter[str]:
        return Counter(each for _, tally in tallies for each in tally[key])

    sweeps = sorted((test, extent) for test, tally in tallies for extent in tally["extents"])
    shown = sweeps if verbose else sweeps[:_SWEEPS]
    yield from (f"loopgrid sweep: {extent} ({test})" for test, extent in shown)
    if more := len(sweeps) - len(shown):
        yield f"loopgrid sweep: {more:,} more, which -v lists"
    yield from (f"loopgrid accepted: {printable(each)}" for each in counts("accepted"))
    runs = counts("verdicts").total()
    swept = sum(tally["swept"] for _, tally in tallies)
    totals = f"{len(tallies):,} audited, {runs:,} runs, {swept:,} swept faults"
    counted = (", ".join(f"{n:,} {name}" for name, n in counts(key).most_common()) for key in ("verdicts", "findings"))
    yield "; ".join([f"loopgrid: {totals}", *filter(None, counted)])

"""What a sweep knows about one of its runs."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from pytest_loopgrid.audit.facts import PaymentAttempt
from pytest_loopgrid.faults import Plan
from pytest_loopgrid.timeline.money import Path

Identity = tuple[str, frozenset[tuple[Path, Hashable]]]


class Clean:
    """What the clean run did. A second clean run shows which values vary anyway, such as a request id."""

    def __init__(
        self, attempts: Sequence[PaymentAttempt], again: Sequence[PaymentAttempt], asserts: set[str | None]
    ) -> None:
        self.asserts = asserts
        """Where an `assert` fails with no fault at all."""
        first, second = _values(attempts), _values(again)
        self._unsteady = {place for place in first if first[place] != second[place]}
        self.paid = [attempt for attempt in attempts if attempt.paid]
        self._times = Counter(map(self.identity, self.paid))
        self.identities = {self.identity(attempt) for attempt in attempts}
        self.tied = {
            (attempt.tool, path)
            for attempt in attempts
            if attempt.grant and (tie := attempt.tie(attempt.grant)).holds
            for path in attempt.statement.by_path.keys() - tie.loose
        }
        """The arguments that tie with what was approved."""

    def identity(self, attempt: PaymentAttempt) -> Identity:
        values = attempt.statement.by_path.items()
        steady = ((path, value.key) for path, value in values if (attempt.tool, path) not in self._unsteady)
        return attempt.tool, frozenset(steady)

    def times_paid(self, attempt: PaymentAttempt) -> int:
        return self._times[self.identity(attempt)]


@dataclass(frozen=True, eq=False)
class Trial:
    run: int
    plan: Plan
    clean: Clean


def _values(attempts: Sequence[PaymentAttempt]) -> dict[tuple[str, Path], Counter[Hashable]]:
    values: dict[tuple[str, Path], Counter[Hashable]] = defaultdict(Counter)
    for attempt in attempts:
        for path, value in attempt.statement.by_path.items():
            values[attempt.tool, path][value.key] += 1
    return values

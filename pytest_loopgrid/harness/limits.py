"""Count a run's steps, and stop one that gets nowhere."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from pytest_loopgrid.runtime import clock, work
from pytest_loopgrid.runtime.attempt import Attempt, running_attempt
from pytest_loopgrid.runtime.scheduler import scheduler
from pytest_loopgrid.timeline import Effect, Record, Timeline, Write

STEPS = 250_000
"""In one run. A payment with its evidence takes about ten."""
REPEATS = 5_000
"""Steps in a row that pay nothing, store nothing and try nothing new."""


@dataclass
class _Count:
    steps: int = 0
    repeats: int = 0
    tried: set[Hashable] = field(default_factory=set)


class LimitedTimeline(Timeline):
    """Every stand-in records its calls, so this is where a run's steps are counted, and a stopped run turned away."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: WeakKeyDictionary[Attempt, _Count] = WeakKeyDictionary()

    def add(self, record: Record, run: int | None = None) -> int:
        if (owner := work.owner()) and owner.has_crashed:  # its process is dead, so nothing that it does happens
            return len(self.records) - 1
        work.checkpoint()
        step = super().add(record, run)
        if attempts := scheduler.attempts[-1:]:
            scheduler.note_news()
            self._count(record, running_attempt() or attempts[0])
        return step

    def _lane(self) -> int:
        attempt = work.current()
        return attempt.delivery - 1 if isinstance(attempt, Attempt) else 0

    def _count(self, record: Record, attempt: Attempt) -> None:
        count = self._counts.get(attempt) or self._counts.setdefault(attempt, _Count())
        count.steps += 1
        count.repeats += 1
        if (tried := _tried(record)) is None or tried not in count.tried:
            count.tried.add(tried)
            count.repeats = 0
        if count.repeats > REPEATS:
            scheduler.stop(attempt, f"the app took {REPEATS:,} steps in a row without progress, as in an endless retry")
        elif count.steps > STEPS:
            scheduler.stop(attempt, f"the app took more than {STEPS:,} steps in one run")
        attempt.progressed = clock.real()


def _tried(record: Record) -> Hashable:
    """What a step attempted, or None if it changed something."""
    if isinstance(record, Write):
        return None if record.stored else (record.event_type, record.decision_id)
    if isinstance(record, Effect):
        return None if record.status == "paid" else repr(record)
    return type(record).__name__

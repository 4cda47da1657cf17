"""The records in order, and the run that each belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Lock

from pytest_loopgrid.timeline.records import Record, RunEnded, RunStarted
from pytest_loopgrid.timeline.writes import Write


@dataclass
class Log:
    """Records in order. A record's step is its index, and a run is known by the step at which it starts."""

    records: list[Record] = field(default_factory=list)
    owners: list[int | None] = field(default_factory=list)
    """The run that each record belongs to."""
    lanes: list[int] = field(default_factory=list)
    """The delivery that each record came from. The first, and whatever is outside any, is 0."""
    runs: dict[int, list[int]] = field(default_factory=dict)
    """The steps of each run."""
    open_runs: list[int] = field(default_factory=list)
    openers: dict[str | None, int | None] = field(default_factory=dict)
    """The run that opened each decision."""

    def add(self, record: Record, context: int | None, lane: int = 0) -> int:
        step = len(self.records)
        owner = self._owner(record, step, context)
        if owner is not None:
            self.runs.setdefault(owner, []).append(step)
        self.owners.append(owner)
        self.lanes.append(lane)
        self.records.append(record)
        return step

    def _owner(self, record: Record, step: int, context: int | None) -> int | None:
        if isinstance(record, RunStarted):
            self.open_runs.append(step)
            return step
        if isinstance(record, RunEnded):
            self.open_runs.remove(record.start)
            return record.start
        # A plain thread has no context, and a long-lived worker carries that of the run which started it.
        opener = self.openers.get(record.decision_id) if isinstance(record, Write) else None
        owner = next((run for run in (context, opener, *self.open_runs[-1:]) if run in self.open_runs), context)
        if isinstance(record, Write) and record.decision_id:
            self.openers.setdefault(record.decision_id, owner)
        return owner

    def copy(self) -> "Log":
        runs = {start: steps.copy() for start, steps in self.runs.items()}
        return Log(self.records.copy(), self.owners.copy(), self.lanes.copy(), runs, [], self.openers.copy())


class Timeline:
    """The thread-safe log that all stand-ins share."""

    def __init__(self) -> None:
        self.log = Log()
        self._lock = Lock()

    @property
    def records(self) -> list[Record]:
        return self.log.records

    def add(self, record: Record, run: int | None = None) -> int:
        log, current = _current_run.get((None, None))
        with self._lock:
            return self.log.add(record, current if run is None and log is self.log else run, self._lane())

    def _lane(self) -> int:
        return 0

    @contextmanager
    def run(self) -> Iterator[int]:
        """Start a run, and count what is recorded from this context as its own."""
        start = self.add(RunStarted())
        token = _current_run.set((self.log, start))
        try:
            yield start
        finally:
            _current_run.reset(token)

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Continue on a copy, then return to where the timeline stood."""
        trunk, self.log = self.log, self.log.copy()
        try:
            yield
        finally:
            self.log = trunk


_current_run: ContextVar[tuple[Log, int]] = ContextVar("loopgrid_run")

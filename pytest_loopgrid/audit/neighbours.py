"""The part of a log that bears on one run, so that a test can ask about each of many runs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from pytest_loopgrid.audit.tying.value import key_of
from pytest_loopgrid.timeline import Binding, Effect, Log, PersonalData, Record, RunEnded, RunStarted, Write
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.reversals import Reversal
from pytest_loopgrid.timeline.values import leaves
from pytest_loopgrid.timeline.witness import Enveloped, Switched


class Neighbours:
    """Cuts a growing log into stretches, each from the start of a run to that of the next that overlaps no other."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._read = self._open = 0
        self._starts = [0]
        self._stretch_of: dict[int, int] = {}
        self._declared: dict[Hashable, int] = {}
        self._links: dict[int, set[int]] = defaultdict(set)
        self._first: dict[Hashable, int] = {}
        self._latest: dict[Hashable, int] = {}
        self._customers: list[int] = []

    def of(self, run: int) -> list[int]:
        """The steps of its own stretch and the one before, of those that share a decision or a payment with it, and
        of the test's declarations."""
        self._catch_up()
        own, ends = self._stretch_of[run], [self._read]
        steps = {*self._declared.values(), *self._customers}
        for stretch in {own, max(own - 1, 0), *self._links[own]}:
            steps.update(range(self._starts[stretch], (self._starts[stretch + 1 : stretch + 2] or ends)[0]))
        return sorted(steps)

    def _catch_up(self) -> None:
        for step, record in enumerate(self._log.records[self._read :], self._read):
            self._read = step + 1
            if isinstance(record, RunStarted):
                self._starts += [step] * (not self._open)
                self._stretch_of[step], self._open = len(self._starts) - 1, self._open + 1
            elif isinstance(record, RunEnded):
                self._open -= 1
            elif isinstance(record, Binding | Enveloped):
                self._declared[type(record).__name__, tool_key(record.tool)] = step
            elif isinstance(record, Switched):
                self._declared[step] = step
            elif isinstance(record, PersonalData):
                self._customers.append(step)
            else:
                self._link(record, len(self._starts) - 1)

    def _link(self, record: Record, stretch: int) -> None:
        for key in _keys(record):
            for other in {self._first.setdefault(key, stretch), self._latest.get(key, stretch)} - {stretch}:
                self._links[stretch].add(other)
                if isinstance(key, str):  # a later write or reversal may complete or undo what the earlier run did
                    self._links[other].add(stretch)
            self._latest[key] = stretch


def _keys(record: Record) -> Iterator[Hashable]:
    if isinstance(record, Write) and record.decision_id:
        yield record.decision_id
    if isinstance(record, Effect | Reversal) and record.receipt:
        yield record.receipt
    if isinstance(record, Effect) and record.status == "paid":
        yield from ((record.tool, key_of(value)) for value in leaves(dict(record.arguments)))

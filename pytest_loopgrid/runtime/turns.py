"""Put the calls that race at stand-ins in order, and play the faults of timing on them."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from pytest_loopgrid.faults import Schedule, Timing
from pytest_loopgrid.runtime import strands, work
from pytest_loopgrid.runtime.attempt import Attempt, running_attempt
from pytest_loopgrid.runtime.pauses import Pause, Reason
from pytest_loopgrid.runtime.scheduler import scheduler
from pytest_loopgrid.runtime.strands import Path, Strand
from pytest_loopgrid.runtime.workers import Wait

_EVIDENCE = "write", "witness"
_LASTING = "effect", "stripe", *_EVIDENCE
"""The parties at which a call changes something that outlives a crash."""
_NO_CALLS = "call", "delivery"
"""Their points are decisions, at which the app does not wait."""
_MOST_RIVALS = 8
_MOST_REFUSALS = 100
"""A thread that survives a crash is told that its calls fail, but it may retry them for ever."""


@dataclass(eq=False, slots=True)
class Turn:
    """One strand's visit to a stand-in."""

    attempt: Attempt
    strand: Strand
    blocked_loop: asyncio.AbstractEventLoop | None = None
    """The loop that stands still meanwhile, if a task made a blocking call."""
    on_delay: Callable[[], object] = lambda: None
    is_at_point: bool = False
    rivals: list[Path] = field(default_factory=list)
    """The strands that could have gone first."""

    def note_rivals(self) -> None:
        with scheduler.lock:
            blocked = scheduler.me() if self.blocked_loop else None
            ready = (each for each in scheduler.pauses.of(self.attempt) if each.is_ready)
            rivals = [each.strand for each in ready if not blocked or each.worker is not blocked]
            if not self.blocked_loop:
                rivals += [each.sleeper for each in scheduler.timers if each.sleeper and each.work is self.attempt]
        self.rivals = [each.path for each in rivals[:_MOST_RIVALS]]

    def delay(self, reason: Reason) -> None:
        self.on_delay()
        _pause(reason, self.attempt, self.strand)
        _refuse_the_dead()


current_turn: ContextVar[Turn | None] = ContextVar("loopgrid_turn", default=None)


class Turns(Schedule):
    """In a sweep a call waits until the rest of the app does. Then the calls go on one at a time, by rank."""

    @property
    def delivery(self) -> int:
        attempt = work.current()
        return attempt.delivery if isinstance(attempt, Attempt) else 1

    @contextmanager
    def turn(self, party: str) -> Iterator[Timing | None]:
        __tracebackhide__ = True
        _refuse_the_dead()
        attempt, turn = running_attempt(), current_turn.get()
        if not attempt or party in _NO_CALLS:
            yield None
        elif turn and turn.is_at_point:  # one call with several points, such as a batch of writes
            yield _Timing(turn, party, [], may_hold=False)
        else:
            token = current_turn.set(turn := turn or _taken(attempt))
            turn.is_at_point = True
            try:
                yield _timing(turn, party)
            finally:
                turn.is_at_point = False
                current_turn.reset(token)


@dataclass(frozen=True, slots=True)
class _Timing:
    turn: Turn
    party: str
    redeliveries: list[str]
    may_hold: bool = True

    def choices(self) -> list[str]:
        is_race = self.may_hold and any(map(self._races, self.turn.rivals))
        return ["held"] * is_race + self.redeliveries

    @contextmanager
    def play(self, kind: str) -> Iterator[None]:
        __tracebackhide__ = True
        turn, sender = self.turn, self.turn.attempt.sender
        if kind == "overlap" and sender and kind in self.redeliveries:
            sender.overlap(turn.attempt)
        if kind in ("held", "overlap"):
            turn.delay("held")
        elif kind == "crash_before":
            self._crash()
        try:
            yield
        finally:
            if kind == "slow":
                turn.delay("slow")
            elif kind == "crash_after":
                self._crash()

    def _races(self, rival: Path) -> bool:
        """A strand that only writes evidence is no rival, unless this one does the same."""
        attempt, path = self.turn.attempt, self.turn.strand.path
        ours, theirs = strands.side(path, rival), strands.side(rival, path)
        return theirs in attempt.callers and (ours in attempt.actors) == (theirs in attempt.actors)

    def _crash(self) -> None:
        __tracebackhide__ = True
        turn, attempt = self.turn, self.turn.attempt
        if attempt.sender and attempt.sender.may_crash(attempt):
            scheduler.freeze(attempt)
            attempt.sender.crash(attempt, blocks_loop=turn.blocked_loop is not None)
            turn.on_delay()
            _refuse_the_dead()


def _timing(turn: Turn, party: str) -> _Timing:
    attempt, path = turn.attempt, turn.strand.path
    lineage = [path[:length] for length in range(1, len(path) + 1)] if attempt.takes_turns else []
    attempt.callers.update(lineage)
    attempt.actors.update(() if party in _EVIDENCE else lineage)
    kinds = []
    if sender := attempt.sender:
        is_loop_free = attempt.loop is None or attempt.loop is not turn.blocked_loop
        kinds += ["overlap"] * (is_loop_free and sender.may_overlap(attempt))
        kinds += ["crash_before", "crash_after"] * (party in _LASTING and sender.may_crash(attempt))
    return _Timing(turn, party, kinds)


def _taken(attempt: Attempt) -> Turn:
    __tracebackhide__ = True
    turn = Turn(attempt, strands.current(), asyncio._get_running_loop())
    if attempt.takes_turns:
        _pause("turn", attempt, turn.strand)
        _refuse_the_dead()
        turn.note_rivals()
    return turn


async def taken_by_task(attempt: Attempt) -> Turn:
    turn, loop, worker = Turn(attempt, strands.current()), asyncio.get_running_loop(), scheduler.me()
    if attempt.takes_turns and worker and isinstance(loop, asyncio.SelectorEventLoop):
        resumed = asyncio.Event()

        def resume() -> None:
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(resumed.set)

        with scheduler.pausing(Pause("turn", attempt, turn.strand, resume, worker, is_task=True)):
            await resumed.wait()
        turn.note_rivals()
    return turn


def fork() -> Callable[[], None]:
    """Call this to start a thread or a job, which calls the result before anything else."""
    attempt = running_attempt()
    if not attempt or not attempt.takes_turns or current_turn.get():
        return lambda: None
    return partial(_start, attempt, strands.current().fork())


def _start(attempt: Attempt, strand: Strand) -> None:
    strands.adopt(strand)
    if attempt.is_running:
        with suppress(work.Stopped):  # it is stopped further on, within its `try`
            _pause("start", attempt, strand)


def _pause(reason: Reason, attempt: Attempt, strand: Strand) -> None:
    __tracebackhide__ = True
    if worker := scheduler.me():
        wait = Wait(is_timed=True)
        scheduler.block(worker, wait, pause=Pause(reason, attempt, strand, wait.release, worker))


def _refuse_the_dead() -> None:
    """No call of a crashed or stopped attempt reaches a stand-in."""
    __tracebackhide__ = True
    attempt, worker = work.owner(), scheduler.me()
    if isinstance(attempt, Attempt) and attempt.has_crashed:
        with suppress(work.Stopped):
            _pause("turn", attempt, strands.current())
        if worker and attempt.is_survived_by(worker) and attempt.refusals < _MOST_REFUSALS:
            attempt.refusals += 1
            raise ConnectionAbortedError("the delivery that this call was for has crashed")
        raise work.Stopped
    work.checkpoint()

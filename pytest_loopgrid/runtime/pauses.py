"""The calls that the harness keeps waiting, and which of them goes on next."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from pytest_loopgrid.runtime import clock
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.strands import Strand
from pytest_loopgrid.runtime.timers import Timer
from pytest_loopgrid.runtime.workers import Wait, Worker

Reason = Literal["start", "turn", "held", "slow", "crash"]

_LONGEST_HOLD = 20.0
"""Seconds through which the others may sleep. Any longer, and a sound lease might run out."""
_LIMITS_SET_WITHIN = 65.0
"""A slow reply outlasts each deadline that is set within so many seconds, and so a loop that polls for a minute."""
_MOST_PASSED_OVER = 200
"""A strand that calls a stand-in over and over may be waiting for one that ranks after it."""


@dataclass(eq=False, slots=True)
class Pause:
    reason: Reason
    attempt: Attempt
    strand: Strand
    resume: Callable[[], object]
    worker: Worker | None = None
    is_task: bool = False
    """Then the worker runs its loop, and is free to run other tasks."""
    position: float = 0.0
    """When it began, on the timers' scale."""
    passed_over: int = 0

    @property
    def is_ready(self) -> bool:
        """Whether it waits only for its turn, and could take it."""
        is_loop_blocked = self.is_task and self.worker and isinstance(self.worker.wait, Wait)
        return self.reason in ("start", "turn") and not self.attempt.has_crashed and not is_loop_blocked

    def lasts_through(self, timers: list[Timer]) -> bool:
        """Whether time should pass first. While a call is held the others may sleep, but nothing times out."""
        if self.reason == "slow":
            return any(each.position - each.delay <= self.position + _LIMITS_SET_WITHIN for each in timers)
        first = min(timers, key=lambda timer: timer.position, default=None)
        return bool(first and first.sleeper and first.position <= self.position + _LONGEST_HOLD)


class Pauses:
    def __init__(self) -> None:
        self._pauses: dict[Pause, None] = {}
        self.moved_at = clock.real()
        self.turns_given = 0

    def __bool__(self) -> bool:
        return bool(self._pauses)

    def add(self, pause: Pause) -> None:
        self._pauses[pause] = None
        self.moved_at = clock.real()

    def discard(self, pause: Pause) -> None:
        self._pauses.pop(pause, None)

    def resume(self, pause: Pause) -> None:
        self.discard(pause)
        self.moved_at = clock.real()
        pause.resume()

    def has_turns(self) -> bool:
        return any(pause.is_ready for pause in self._pauses)

    def give_turn(self) -> None:
        """New strands go first, so that all the calls which could be in flight together are."""
        ready = [pause for pause in self._pauses if pause.is_ready]
        if not (first := [pause for pause in ready if pause.reason == "start"]):
            for pause in ready:
                pause.passed_over += 1
            first = [pause for pause in ready if pause.passed_over > _MOST_PASSED_OVER] or ready
        self.turns_given += 1
        self.resume(min(first, key=attrgetter("strand.rank")))

    def delays(self, *, with_crashes: bool) -> list[Pause]:
        """The latest first, and a crash last, since only unwinding can end it."""
        latest = [*reversed(self._pauses)]
        delays = [each for each in latest if each.reason in ("held", "slow") and not each.attempt.has_crashed]
        return delays + [each for each in latest if each.reason == "crash" and with_crashes]

    def hold_a_survivor(self) -> bool:
        """Whether a crash has frozen a thread that serves other requests too."""
        return any(each.worker and each.attempt.is_survived_by(each.worker) for each in self._pauses)

    def of(self, attempt: Attempt) -> list[Pause]:
        return [pause for pause in self._pauses if pause.attempt is attempt]

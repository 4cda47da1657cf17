"""The app's pending deadlines, in order, and the rule that tells a heartbeat from work that was put off."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from itertools import count

from pytest_loopgrid.runtime import clock
from pytest_loopgrid.runtime.strands import Strand
from pytest_loopgrid.runtime.work import Work

_streak: ContextVar[tuple[int, int]] = ContextVar("loopgrid_wakes", default=(-1, 0))
"""How often this thread or task, and those that started it, woke since the latest news, and which news that was."""


@dataclass(eq=False, slots=True)
class Timer:
    delay: float
    work: Work
    fire: Callable[[], object]
    is_wanted: Callable[[], bool]
    is_watchdog: bool = False
    """A `threading.Timer` that the test started, more likely to guard it than to do the app's work."""
    sleeper: Strand | None = None
    """Who sleeps until then. Otherwise it is a timeout."""
    position: float = 0.0
    """When it is due, if work took no time."""
    due: float = 0.0
    """In real time plus all that was ever skipped."""
    streak: tuple[int, int] = (-1, 0)


class Timers:
    """Ordered as if work took no time, so that the order is the same on a loaded machine."""

    def __init__(self) -> None:
        self.news = 0
        self._heap: list[tuple[float, int, Timer]] = []
        self._resting: list[Timer] = []
        self.position = 0.0
        self._numbers = count()
        self._tidy_at = 64

    def __iter__(self) -> Iterator[Timer]:
        return (timer for _, _, timer in self._heap if timer.is_wanted())

    def add(self, timer: Timer) -> None:
        timer.streak = _streak.get()
        self._push(timer)
        if len(self._heap) > self._tidy_at:
            self._heap = [entry for entry in self._heap if entry[2].is_wanted()]
            heapify(self._heap)
            self._tidy_at = 64 + 2 * len(self._heap)

    def streak(self) -> tuple[int, int]:
        return _streak.get()

    def continue_streak(self, streak: tuple[int, int]) -> None:
        """In a new thread, as when a `threading.Timer` starts its successor."""
        _streak.set(streak)

    def count_wake(self) -> None:
        news, wakes = _streak.get()
        _streak.set((self.news, wakes + 1 if news == self.news else 1))

    def wakes(self, timer: Timer) -> int:
        return timer.streak[1] if timer.streak[0] == self.news else 0

    def note_news(self) -> None:
        """Something happened, on which any poller may want to act."""
        self.news += 1
        self.rouse()

    def rouse(self) -> None:
        while self._resting:
            timer = self._resting.pop()
            timer.streak = (-1, 0)
            self._push(timer)

    def first(self, is_idle: Callable[[Timer], bool]) -> Timer | None:
        """The next deadline. Those of idle loops are passed over, and rest until there is news."""
        while self._heap:
            timer = self._heap[0][2]
            if timer.is_wanted():
                if not is_idle(timer):
                    return timer
                self._resting.append(timer)
            heappop(self._heap)
        return None

    def skip_to_first(self, lateness: float = 0.0) -> None:
        position, _, timer = heappop(self._heap)
        self.position = max(self.position, position)
        clock.skip(max(timer.due - clock.real() - clock.ever_skipped, 0) + lateness)
        timer.fire()

    def fire_overdue(self, by: float) -> float | None:
        """Fire what real time has passed by so many seconds. Returns the time until the next is due."""
        now = clock.real() + clock.ever_skipped
        waiting = [entry for entry in self._heap + [(0.0, 0, each) for each in self._resting] if entry[2].is_wanted()]
        overdue = [entry for entry in waiting if entry[2].due + by <= now]
        if not overdue:
            return min((entry[2].due - now for entry in waiting), default=None)
        position, _, timer = first = min(overdue, key=lambda entry: entry[:2])
        if timer in self._resting:
            self._resting.remove(timer)
        else:
            self._heap.remove(first)
            heapify(self._heap)
        self.position = max(self.position, position)
        timer.fire()
        return 0.0

    def _push(self, timer: Timer) -> None:
        timer.due = clock.real() + clock.ever_skipped + timer.delay
        timer.position = self.position + timer.delay
        heappush(self._heap, (timer.position, next(self._numbers), timer))

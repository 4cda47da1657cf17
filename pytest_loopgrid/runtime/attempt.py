"""One call of the app, with all that it sets going."""

from asyncio import AbstractEventLoop
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from pytest_loopgrid.runtime import clock
from pytest_loopgrid.runtime.strands import Path, Strand
from pytest_loopgrid.runtime.work import Work, current
from pytest_loopgrid.runtime.workers import Worker


class Sender(Protocol):
    """Whoever sent the request, and may send it again."""

    def may_overlap(self, attempt: "Attempt") -> bool: ...

    def may_crash(self, attempt: "Attempt") -> bool: ...

    def overlap(self, attempt: "Attempt") -> None:
        """Start another delivery beside this one."""

    def crash(self, attempt: "Attempt", *, blocks_loop: bool) -> None:
        """Start the delivery that follows this one, which is frozen."""


class Attempt(Work):
    def __init__(self, parent: Work, time_limit: float, *, with_tests_work: bool = False) -> None:
        super().__init__(parent)
        self.time_limit = time_limit
        self.with_tests_work = with_tests_work
        """Whether what the test started counts as the app's, since the test called the app itself."""
        self.has_returned = False
        self.stuck: str | None = None
        self.on_settled: Callable[[], object] | None = None
        self.on_stopped: list[Callable[[], object]] = []
        self.on_unwound: Callable[[], object] = lambda: None
        self.refusals = 0
        """Of calls that older threads made for it after it crashed."""
        self.children: list[Callable[[], bool]] = []
        """For each process that it started, whether that is alive."""
        self.began = self.progressed = self.interrupted = clock.real()
        self.loop: AbstractEventLoop | None = None
        """On which the app's awaitable runs."""
        self.delivery = 1
        self.sender: Sender | None = None
        self.guest: Attempt | None = None
        """A delivery that overlaps this one. It may share the loop, so this one ends last."""
        self.takes_turns = False
        """Whether its strands run one at a time, as in a sweep."""
        self.may_be_delayed: Callable[[], bool] = lambda: False
        self.callers: set[Path] = set()
        """The strands that called a stand-in, and those that started them."""
        self.actors: set[Path] = set()
        """The same, for calls other than those that write evidence."""

    @cached_property
    def strand(self) -> Strand:
        return Strand((self.delivery,))

    def is_survived_by(self, worker: Worker) -> bool:
        """A crash spares the app's older threads, since nothing would start them again for later runs."""
        return self.has_crashed and worker.role == "thread" and worker.born < self.began


def running_attempt() -> Attempt | None:
    """The run in progress that the calling code works for."""
    work = current()
    return work if isinstance(work, Attempt) and work.is_running else None

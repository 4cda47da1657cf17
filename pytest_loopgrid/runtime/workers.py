"""The threads that do the app's work, and whether any of them can get further."""

import asyncio
import select
import selectors
import socket
import threading
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Literal
from weakref import WeakKeyDictionary, WeakSet

from pytest_loopgrid.runtime import clock
from pytest_loopgrid.runtime.threads import Activity, Probe
from pytest_loopgrid.runtime.work import Work, is_tests_thread

Role = Literal["caller", "thread", "job", "loop"]
"""A worker calls the app, is a thread of the app's, runs one job of a pool, or runs somebody else's event loop."""

_JUST_NOW = 0.01

listeners: WeakSet[socket.socket] = WeakSet()


class Wait:
    """One blocking call. Whoever ends it marks the thread as busy in the same step, so that no gap shows."""

    def __init__(self, *, is_timed: bool) -> None:
        self.is_timed = is_timed
        self.is_over = self.timed_out = self.interrupted = False
        self.gate = threading.Lock()
        self.gate.acquire()

    def release(self) -> None:
        """Named as a lock's, so that a `Condition` can call it."""
        if not self.is_over:
            self.is_over = True
            try:
                self.gate.release()
            except RuntimeError:  # two threads ended it at once
                return

    def time_out(self) -> None:
        self.timed_out = not self.is_over
        self.release()

    def interrupt(self) -> None:
        self.interrupted = True
        self.release()


@dataclass(slots=True)
class Select:
    """A thread's wait for its files. Most end before anybody asks which files those are."""

    selector: selectors.BaseSelector
    is_timed: bool
    loop: asyncio.AbstractEventLoop | None
    began: float = field(default_factory=clock.real)
    is_woken: bool = False
    """Known without asking the system, which would let go of the GIL and so cost several switches of thread."""

    @property
    def is_over(self) -> bool:
        if self.is_woken or (files := self._files()) is None:
            return True
        poll = select.poll()
        for file, events in files.items():
            reads, writes = events & selectors.EVENT_READ, events & selectors.EVENT_WRITE
            poll.register(file, (reads and select.POLLIN) | (writes and select.POLLOUT))
        return bool(poll.poll(0))

    @property
    def has_peer(self) -> bool:
        """Whether one of the files is a connection or a pipe, over which a reply may come."""
        if (files := self._files()) is None:
            return True
        own = bool(self.loop)  # a loop listens to a pipe of its own
        return len(files) > own and len(files.keys() - {each.fileno() for each in listeners.copy()}) > own

    def _files(self) -> dict[int, int] | None:
        """None if the thread has gone on, and changed or closed its selector."""
        try:
            return {key.fd: key.events for key in self.selector.get_map().values()}
        except (AttributeError, KeyError, RuntimeError):
            return None


@dataclass(eq=False)
class Worker:
    thread: threading.Thread
    work: Work
    role: Role
    wait: Wait | Select | None = None
    has_waited: bool = False
    is_dormant: bool = False
    """It outlasted our patience in a call that we cannot see into, and counts as waiting until it returns."""
    will_retire: bool = False
    """Whether we will see it end, as we do not with a thread from before the harness."""
    joiners: list[Wait] = field(default_factory=list)
    born: float = field(default_factory=clock.real)

    def __post_init__(self) -> None:
        self.probe = Probe(self.thread)

    @property
    def is_service(self) -> bool:
        """Whether it may be meant to live on, as a queue's reader is."""
        return self.role in ("thread", "loop")

    def activity(self, runs: Iterable[Work], unseen: Callable[["Worker"], Activity]) -> Activity | None:
        """None if it is waiting for the rest of the app, or for the clock."""
        wait = self.wait
        if wait is None:
            return None if self.is_dormant else unseen(self)
        if wait.is_over or self.wait is not wait:
            return "computing"
        if isinstance(wait, Wait) or not wait.has_peer or self.is_dormant:
            return None
        tasks = (task for run in runs for task in run.tasks.copy())
        return "io" if wait.loop is None or any(task.get_loop() is wait.loop for task in tasks) else None

    def stalled_for(self) -> float:
        """Real seconds in its present call of I/O."""
        wait = self.wait
        return clock.real() - (wait.began if isinstance(wait, Select) else self.probe.stalled_since)


class Strangers:
    """Threads that we saw neither start nor get a job. The app may still wait for one, as `print` does in Jupyter."""

    def __init__(self) -> None:
        self._busy_at = -inf
        self.ignored: WeakSet[threading.Thread] = WeakSet()
        self._probes: WeakKeyDictionary[threading.Thread, Probe] = WeakKeyDictionary()
        self._busy_since: WeakKeyDictionary[threading.Thread, float] = WeakKeyDictionary()

    def among(self, workers: Container[int | None]) -> list[threading.Thread]:
        others = (each for each in threading.enumerate() if each.ident not in workers)
        return [each for each in others if each not in self.ignored and not is_tests_thread(each)]

    def are_busy(self, threads: list[threading.Thread], patience: float) -> bool:
        busy = any(self._is_busy(each, patience) for each in threads)
        self._busy_at = clock.real() if busy else -inf
        return busy

    @property
    def were_busy(self) -> bool:
        return clock.real() - self._busy_at < _JUST_NOW

    def _is_busy(self, thread: threading.Thread, patience: float) -> bool:
        """One that has computed for longer than `patience` is taken to have business of its own."""
        probe = self._probes.get(thread) or self._probes.setdefault(thread, Probe(thread))
        if probe.look() != "computing" or probe.look() != "computing":
            self._busy_since.pop(thread, None)
            return False
        return clock.real() - self._busy_since.setdefault(thread, clock.real()) < patience

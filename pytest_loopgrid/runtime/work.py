"""Whose work the running code is: a harness's, one run's, or nobody's. It passes to whatever that code starts."""

import threading
from asyncio import Task
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet


class Stopped(BaseException):
    """Unwinds the app. It is no `Exception`, so that a retry loop does not swallow it."""


class Work:
    """All the threads, pool jobs, tasks and callbacks that one harness or one run set going."""

    def __init__(self, parent: "Work | None" = None) -> None:
        self.parent = parent
        self.tasks: WeakSet[Task[object]] = WeakSet()
        self.ended = False
        self.stopped = False

    @property
    def is_running(self) -> bool:
        """Whether this is a run in progress."""
        return self.parent is not None and not self.ended


OUTSIDE = Work()
"""What a test starts while no harness is open. It may call the real functions."""

owner: ContextVar[Work | None] = ContextVar("loopgrid_work", default=None)
_open: list[Work] = []
_tests_threads: WeakSet[threading.Thread] = WeakSet([threading.main_thread()])
_witnesses: WeakSet[threading.Thread] = WeakSet()
"""Threads that were alive while a harness was open, and so may hold work that we did not see them get."""


@contextmanager
def harness_open() -> Iterator[Work]:
    _tests_threads.add(threading.current_thread())
    _open.append(work := Work())
    try:
        yield work
    finally:
        _witnesses.update(threading.enumerate())
        work.ended = True
        _open.remove(work)


def current() -> Work:
    """The work to which anything started from here belongs."""
    work = owner.get()
    if work and work is not OUTSIDE:
        return work
    return _open[-1] if _open else _UNKNOWN if outlived() else OUTSIDE


def outlived() -> bool:
    """Whether the calling code is left over from a harness that has closed, or from a run that was stopped."""
    work = owner.get()
    if work is None:
        return not is_tests_thread() and threading.current_thread() in _witnesses
    return work.stopped or (work.parent or work).ended


def is_tests_thread() -> bool:
    return threading.current_thread() in _tests_threads


def checkpoint() -> None:
    """Let no code of a stopped run go further."""
    if (work := owner.get()) and work.stopped:
        raise Stopped


_UNKNOWN = Work()
_UNKNOWN.ended = True

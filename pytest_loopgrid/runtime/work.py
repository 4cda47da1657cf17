"""Whose work the running code is: a harness's, one run's, or nobody's. It passes to whatever that code starts."""

import threading
from asyncio import Task
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakSet

T = TypeVar("T")


class Stopped(BaseException):
    """Unwinds the app. It is no `Exception`, so that a retry loop does not swallow it."""


class Work:
    """All the threads, pool jobs, tasks and callbacks that one harness, or one run within it, set going."""

    def __init__(self, parent: "Work | None" = None, *, ended: bool = False) -> None:
        self.parent = parent
        self.tasks: set[Task[Any]] = set()
        self.ended = ended
        self.stopped = False
        self.has_crashed = False
        """It is frozen, as if its process had died, until it is stopped."""

    @property
    def is_running(self) -> bool:
        """Whether this is a run in progress."""
        return self.parent is not None and not self.ended

    def add_task(self, task: Task[Any]) -> None:
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)


OUTSIDE = Work()
"""What a test starts while no harness is open. It may call the real functions."""
_UNKNOWN = Work(ended=True)

_in_context: ContextVar[Work | None] = ContextVar("loopgrid_work", default=None)
_in_thread = threading.local()
"""For a job that runs in a context copied from somewhere that had no owner."""
_open: list[Work] = []
_tests_threads: WeakSet[threading.Thread] = WeakSet([threading.main_thread()])
_bystanders: WeakSet[threading.Thread] = WeakSet()
"""Threads that were alive while a harness was open, and so may hold work that we did not see them get."""


@contextmanager
def harness_open() -> Iterator[Work]:
    _tests_threads.add(threading.current_thread())
    _open.append(work := Work())
    try:
        yield work
    finally:
        _bystanders.update(threading.enumerate())
        work.ended = True
        _open.remove(work)


def owner() -> Work | None:
    """None for the test itself, and for a thread that we saw neither start nor get a job."""
    return _in_context.get() or getattr(_in_thread, "work", None)


def current() -> Work:
    """The work to which anything started from here belongs."""
    if (work := owner()) and work is not OUTSIDE:
        return work
    return _open[-1] if _open else _UNKNOWN if outlived() else OUTSIDE


def adopt(work: Work, *, whole_thread: bool = True) -> None:
    """From here on, this thread or task does `work`."""
    _in_context.set(work)
    if whole_thread:
        _in_thread.work = work


def call_for(work: Work, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Whatever the function puts off in a copy of this context belongs to `work`."""
    token = _in_context.set(work)
    try:
        return function(*args, **kwargs)
    finally:
        _in_context.reset(token)


def outlived() -> bool:
    """Whether the calling code is left over from a harness that has closed, or from a run that was stopped."""
    if work := owner():
        return work.stopped or (work.parent or work).ended
    return not is_tests_thread() and threading.current_thread() in _bystanders


def is_tests_thread(thread: threading.Thread | None = None) -> bool:
    return (thread or threading.current_thread()) in _tests_threads


def checkpoint() -> None:
    """Let no code of a stopped run go further."""
    if (work := owner()) and work.stopped:
        raise Stopped

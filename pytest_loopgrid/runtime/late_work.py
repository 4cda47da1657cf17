"""Wait for what an app leaves running when it returns: queued writes, tool threads, forgotten tasks."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from pytest_loopgrid.runtime.interpreter import current_frames
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.user_code import is_users
from pytest_loopgrid.timeline import Raised, Timeline

PATIENCE = 10.0
"""Seconds to wait for a thread that would keep the process alive."""
BACKGROUND_PATIENCE = 2.0
"""Seconds to wait for a daemon thread or a task, which may be meant never to end."""

# Real I/O gets a moment before the clock skips, in small steps, as far as any retry is likely to be put off.
_BEFORE_SKIPPING, _SKIP, _HORIZON = 0.1, 0.25, 120.0

_IDLE_TASKS = {"Queue.get", "Event.wait", "Condition.wait", "Server.serve_forever"}
_workers = ThreadPoolExecutor(256, "loopgrid-worker")
"""For all runs' `to_thread` calls. Starting and joining a pool for each run would be a twentieth of a test."""
_running_apps: set[object] = set()
_endless_jobs: WeakKeyDictionary[Timeline, set[object]] = WeakKeyDictionary()
"""The code of daemon threads that never finished, such as a heartbeat. That test's later runs do not wait for it."""


@contextmanager
def running_an_app(worker: object) -> Iterator[None]:
    """Mark a thread or task, so that concurrent runs do not wait for each other."""
    if worker in _running_apps:
        yield
        return
    _running_apps.add(worker)
    try:
        yield
    finally:
        _running_apps.discard(worker)


def recording_thread_errors(timeline: Timeline) -> AbstractContextManager[None]:
    report = threading.excepthook

    def record(death: threading.ExceptHookArgs) -> None:
        if death.exc_value:
            timeline.add(Raised(death.exc_value))
        report(death)

    return patched(threading, "excepthook", record)


def busy_threads() -> set[threading.Thread]:
    frames, own = current_frames(), threading.current_thread()
    others = (each for each in threading.enumerate() if each is not own and each not in _running_apps)
    return {thread for thread in others if thread.ident in frames and not _is_idle(frames[thread.ident])}


def wait_for_threads(timeline: Timeline, unrelated: set[threading.Thread]) -> list[str]:
    """Wait until no other threads are at work. Returns the names of those that outlast our patience and may yet act."""
    began, endless = time.monotonic(), _endless_jobs.setdefault(timeline, set())
    while busy := {thread for thread in busy_threads() - unrelated if _job(thread) not in endless}:
        waited = time.monotonic() - began
        if waited > (BACKGROUND_PATIENCE if all(thread.daemon for thread in busy) else PATIENCE):
            timers = {thread for thread in busy if isinstance(thread, threading.Timer)}
            for timer in timers:
                timer.cancel()  # after the test it would call the real function
            endless.update(_job(thread) for thread in busy - timers if thread.daemon and _runs_users_code(thread))
            soon = {timer for timer in timers if timer.interval < _HORIZON}
            return [thread.name for thread in busy if thread in soon or not thread.daemon]
        time.sleep(_pause(waited))
    return []


def _runs_users_code(thread: threading.Thread) -> bool:
    """A library's worker is another matter: it may be stuck on one job, and be handed others later."""
    return is_users(getattr(_job(thread), "co_filename", "<frozen"))


def _job(thread: threading.Thread) -> object:
    return getattr(getattr(thread, "_target", None) or thread.run, "__code__", thread)


def wait_for_pollers(bystanders: set[threading.Thread], awaited: Callable[[], bool]) -> None:
    """A loop that sleeps between looks at an outbox never seems idle. It gets time only while something is awaited."""
    frames, deadline = current_frames(), time.monotonic() + BACKGROUND_PATIENCE
    stacks = (_callers(frames.get(thread.ident or 0)) for thread in bystanders if thread.daemon)
    if any(is_users(frame.f_code.co_filename) for stack in stacks for frame in stack):
        while awaited() and time.monotonic() < deadline:
            time.sleep(0.01)


class OwnLoop(getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)):  # type: ignore[misc]
    """The loop of one run. Its clock can skip ahead, to see what the app has put off until later."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__()
        self._timeline = timeline
        self.skipped = 0.0
        self._timers: WeakSet[asyncio.TimerHandle] = WeakSet()

    def time(self) -> float:
        return time.monotonic() + self.skipped

    def call_at(self, *args: Any, **kwargs: Any) -> asyncio.TimerHandle:
        timer: asyncio.TimerHandle = super().call_at(*args, **kwargs)
        self._timers.add(timer)
        return timer

    def run_in_executor(self, executor: Executor | None, *job: Any) -> Any:
        return super().run_in_executor(executor or self._default_executor or _workers, *job)

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        if error := context.get("exception"):
            self._timeline.add(Raised(error))
        super().default_exception_handler(context)

    def has_timers(self) -> bool:
        return any(not timer.cancelled() and timer.when() > self.time() for timer in self._timers)


async def wait_for_tasks(unrelated: set[asyncio.Task[Any]], also_busy: Callable[[], object]) -> None:
    began, loop = time.monotonic(), asyncio.get_running_loop()
    own = loop if isinstance(loop, OwnLoop) else None

    def pending() -> set[asyncio.Task[Any]]:
        return asyncio.all_tasks() - unrelated - _running_apps

    while (pending() or (own and own.has_timers())) and (waited := time.monotonic() - began) < BACKGROUND_PATIENCE:
        await asyncio.sleep(0 if own and own.skipped else _pause(waited))
        if also_busy():
            await asyncio.sleep(_pause(waited))
        elif own and own.has_timers():
            own.skipped += _SKIP * (waited > _BEFORE_SKIPPING)
            if own.skipped > _HORIZON:
                return
        elif all(map(_awaits_input, pending())):
            return


def _pause(waited: float) -> float:
    return min(0.0001 + waited / 10, 0.01)


def _is_idle(frame: FrameType) -> bool:
    """Whether a thread is blocked until someone hands it work."""
    place = frame.f_globals.get("__name__"), frame.f_code.co_name
    if place == ("concurrent.futures.thread", "_worker"):
        return frame.f_locals.get("work_item") is None and frame.f_locals["work_queue"].empty()
    if place == ("threading", "wait"):
        local, callers = frame.f_locals, {caller.f_code.co_qualname for caller in _callers(frame)}
        if local.get("waiter") not in getattr(local["self"], "_waiters", ()):
            return False  # already woken
        is_poller = (local["timeout"] or float("inf")) > BACKGROUND_PATIENCE
        return "Queue.get" in callers or (is_poller and "Timer.run" not in callers)
    return place[0] == "selectors" or place == ("socket", "accept")


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _awaits_input(task: asyncio.Task[Any]) -> bool:
    coroutine: Any = task.get_coro()
    while hasattr(getattr(coroutine, "cr_await", None), "cr_await"):
        coroutine = coroutine.cr_await
    waiter = getattr(task, "_fut_waiter", None)
    return getattr(coroutine, "__qualname__", "") in _IDLE_TASKS and waiter is not None and not waiter.done()

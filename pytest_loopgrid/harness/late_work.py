"""Wait for what an app leaves running when it returns: queued writes, tool threads, forgotten tasks."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

PATIENCE = 10.0
"""Seconds to wait for a thread that would keep the process alive."""
BACKGROUND_PATIENCE = 2.0
"""Seconds to wait for a daemon thread or a task, which may be meant never to end."""

_IDLE_TASKS = {"Queue.get", "Event.wait", "Condition.wait", "Server.serve_forever"}
_running_apps: set[object] = set()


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


def busy_threads() -> set[threading.Thread]:
    frames, own = sys._current_frames(), threading.current_thread()
    others = (each for each in threading.enumerate() if each is not own and each not in _running_apps)
    return {thread for thread in others if thread.ident in frames and not _is_idle(frames[thread.ident])}


def wait_for_threads(unrelated: set[threading.Thread]) -> list[str]:
    """Wait until no other threads are at work. Returns the names of those that outlast our patience."""
    began = time.monotonic()
    while busy := busy_threads() - unrelated:
        waited = time.monotonic() - began
        lasting = [thread.name for thread in busy if not thread.daemon]
        if waited > (PATIENCE if lasting else BACKGROUND_PATIENCE):
            return lasting
        time.sleep(_pause(waited))
    return []


async def wait_for_tasks(unrelated: set[asyncio.Task[Any]], also_busy: Callable[[], object]) -> None:
    began = time.monotonic()

    def pending() -> set[asyncio.Task[Any]]:
        return asyncio.all_tasks() - unrelated - _running_apps

    while pending() and (waited := time.monotonic() - began) < BACKGROUND_PATIENCE:
        await asyncio.sleep(_pause(waited))
        if all(map(_awaits_input, pending())) and not also_busy():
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
        return "Queue.get" in callers or is_poller
    return place[0] == "selectors" or place == ("socket", "accept")


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame := frame and frame.f_back:
        yield frame


def _awaits_input(task: asyncio.Task[Any]) -> bool:
    coroutine: Any = task.get_coro()
    while hasattr(coroutine.cr_await, "cr_await"):
        coroutine = coroutine.cr_await
    waiter = getattr(task, "_fut_waiter", None)
    return coroutine.__qualname__ in _IDLE_TASKS and waiter is not None and not waiter.done()

"""See the app's threads and tasks wait, and put their timeouts on the app's clock."""

import asyncio
import asyncio.mixins
import queue
import select
import selectors
import socket
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from math import inf
from typing import Any
from weakref import WeakSet

from pytest_loopgrid.runtime import clock, strands, work
from pytest_loopgrid.runtime.attempt import running_attempt
from pytest_loopgrid.runtime.scheduler import scheduler
from pytest_loopgrid.runtime.timers import Timer
from pytest_loopgrid.runtime.user_code import installed_package, is_users
from pytest_loopgrid.runtime.workers import Select, Wait, Worker, listeners

Real = Callable[..., Any]

looked_at: WeakSet[threading.Thread] = WeakSet()
"""Threads from before the harness that turned out not to be the app's pollers."""
_END_OF_SLEEP = vars(asyncio.futures)["_set_result_unless_cancelled"]


class _Sleep:
    """Not a function, which would bind to `self` where a class keeps `sleep = time.sleep`."""

    __name__ = "sleep"

    def __call__(self, seconds: float, /) -> None:
        if 0 < seconds < inf and (worker := scheduler.me() or _poller()):
            scheduler.block(worker, Wait(is_timed=True), float(seconds), sleeper=strands.current())
        else:
            clock.real_sleep(seconds)


sleep = _Sleep()


def _poller() -> Worker | None:
    """Take on a daemon thread from before the harness, if it pauses in the project's own code."""
    thread, whose = threading.current_thread(), work.current()
    if whose.ended or whose is work.OUTSIDE or work.is_tests_thread() or not may_poll(thread):
        return None
    looked_at.add(thread)
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)]
    if any(is_users(file) and not installed_package(file) for file in files):
        work.adopt(whose)
        return scheduler.enrol(whose, "thread")
    return None


def may_poll(thread: threading.Thread) -> bool:
    is_known = thread.ident in scheduler.workers or thread in looked_at or thread in scheduler.strangers.ignored
    return thread.daemon and not is_known


def _wait(real: Real, condition: Any, timeout: float | None = None) -> Any:
    """Events, queues, futures, semaphores, barriers and timers all wait here."""
    worker = scheduler.me() or (_poller() if timeout else None)
    if not worker or not condition._is_owned():
        return real(condition, timeout)
    if timeout is not None and timeout <= 0:  # the real one would stand among the waiters, and pass for a stranger
        condition._acquire_restore(condition._release_save())
        return False
    wait = Wait(is_timed=timeout is not None)
    condition._waiters.append(wait)
    held = condition._release_save()
    # These wait to pass the time, not because they expect an answer.
    is_sleep = worker.role == "thread" and (worker.thread.daemon or isinstance(worker.thread, threading.Timer))
    try:
        limit = None if timeout is None or timeout >= threading.TIMEOUT_MAX else timeout
        scheduler.block(worker, wait, limit, sleeper=strands.current() if is_sleep else None)
    finally:
        condition._acquire_restore(held)
        with suppress(ValueError):
            condition._waiters.remove(wait)
    return not wait.timed_out


def _join(real: Real, thread: threading.Thread, timeout: float | None = None) -> None:
    while thread.is_alive() and thread in scheduler.handovers:  # it is about to enrol
        clock.real_sleep(0.0001)
    worker, joined = scheduler.me(), scheduler.workers.get(thread.ident)
    is_followed = joined and joined.thread is thread and joined.will_retire
    if worker and joined and is_followed and joined is not worker and (timeout is None or timeout > 0):
        wait = Wait(is_timed=timeout is not None)
        with scheduler.lock:
            joined.joiners.append(wait)
            if scheduler.workers.get(thread.ident) is not joined:
                wait.release()
        scheduler.block(worker, wait, timeout)
        if wait.timed_out:
            return
    real(thread, timeout)


def _select(real: Real, selector: selectors.BaseSelector, timeout: float | None = None) -> Any:
    if (timeout is not None and timeout <= 0) or not (worker := scheduler.me()):
        return real(selector, timeout)
    loop = asyncio._get_running_loop()
    if getattr(loop, "_selector", None) is not selector:
        loop = None
    try:
        scheduler.begin_wait(worker, Select(selector, timeout is not None, loop))
        return real(selector, timeout)
    finally:
        worker.wait = None


def _listen(real: Real, listener: socket.socket, *args: Any) -> Any:
    listeners.add(listener)
    return real(listener, *args)


def _accept(real: Real, listener: socket.socket) -> Any:
    if scheduler.me() and listener.gettimeout() is None:
        with selectors.PollSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            selector.select()
    return real(listener)


def _call_later(real: Real, loop: asyncio.BaseEventLoop, delay: float, *call: Any, **options: Any) -> Any:
    if delay is not None and _is_ours(loop):
        return _schedule(loop, loop.time() + delay, delay, *call, **options)
    return real(loop, delay, *call, **options)


def _call_at(real: Real, loop: asyncio.BaseEventLoop, when: float, *call: Any, **options: Any) -> Any:
    if when is not None and _is_ours(loop):
        return _schedule(loop, when, when - loop.time(), *call, **options)
    return work.call_for(work.current(), real, loop, when, *call, **options)


def _is_ours(loop: asyncio.BaseEventLoop) -> bool:
    return bool((owner := work.owner()) and owner.parent and isinstance(loop, asyncio.SelectorEventLoop))


def _schedule(
    loop: asyncio.BaseEventLoop, when: float, delay: float, callback: Real, *args: Any, context: Context | None = None
) -> asyncio.TimerHandle:
    """Keep the timer from the loop, which may be the test's and have timers of its own that must not be skipped."""
    work.checkpoint()
    owner = work.current()
    scheduler.timers.count_wake()
    context = copy_context() if context is None else context
    handle = asyncio.TimerHandle(when, callback, args, loop, context)

    def call() -> None:
        if not handle.cancelled():
            callback(*args)

    def fire() -> None:
        with suppress(RuntimeError):  # the loop has just closed
            loop.call_soon_threadsafe(call, context=context)

    def is_wanted() -> bool:
        return not (handle.cancelled() or owner.stopped or owner.has_crashed or loop.is_closed())

    if delay <= 0:
        loop.call_soon(call, context=context)
    elif delay < inf:
        sleeper = strands.current() if callback is _END_OF_SLEEP else None
        scheduler.add_timer(Timer(delay, owner, fire, is_wanted, sleeper=sleeper))
    return handle


def _get_loop(real: Real, primitive: Any) -> Any:
    """A lock is tied to the first loop that waits for it. Production has one loop, but each attempt has its own."""
    if primitive._loop is not None and (attempt := running_attempt()) and attempt.loop is asyncio._get_running_loop():
        primitive._loop = None
    return real(primitive)


def _timeout_clock() -> float:
    """By which `queue` and `threading` work out how much of a timeout is left."""
    return clock.real() + (clock.ever_skipped if scheduler.me() else 0.0)


HOOKS: list[tuple[type, str, Real]] = [
    (threading.Condition, "wait", _wait),
    (threading.Thread, "join", _join),
    (asyncio.BaseEventLoop, "call_later", _call_later),
    (asyncio.BaseEventLoop, "call_at", _call_at),
    (asyncio.mixins._LoopBoundMixin, "_get_loop", _get_loop),
]
if hasattr(select, "poll"):
    HOOKS += [(kind, "select", _select) for kind in {selectors.DefaultSelector, selectors.PollSelector}]
    HOOKS += [(socket.socket, "listen", _listen), (socket.socket, "accept", _accept)]

CLOCKS = [(threading, "_time", _timeout_clock), (queue, "time", _timeout_clock)]

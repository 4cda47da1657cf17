"""See work pass to a thread, a pool, a queue's reader, an event loop, a task or a process."""

import asyncio
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any
from weakref import WeakKeyDictionary

from pytest_loopgrid.runtime import clock, strands, turns, work
from pytest_loopgrid.runtime.attempt import running_attempt
from pytest_loopgrid.runtime.scheduler import GRACE, scheduler
from pytest_loopgrid.runtime.user_code import is_users
from pytest_loopgrid.runtime.work import OUTSIDE, Stopped, Work
from pytest_loopgrid.runtime.workers import Select, Wait

Real = Callable[..., Any]

_starting = threading.local()
_jobs_at_work: WeakKeyDictionary[ThreadPoolExecutor, set[object]] = WeakKeyDictionary()
_givers: WeakKeyDictionary[object, dict[int, list[Work]]] = WeakKeyDictionary()
"""For each queue, who put each item on it."""


def unwatched(start: Real, /, *args: Any) -> Any:
    """Threads that this call starts belong to nobody until they get a job."""
    _starting.unwatched = True
    try:
        return start(*args)
    finally:
        _starting.unwatched = False


def _start(real: Real, thread: Any) -> None:
    if getattr(_starting, "unwatched", False) or thread.name.startswith("pytest_timeout"):
        scheduler.strangers.ignored.add(thread)
    if thread in scheduler.strangers.ignored or thread.ident is not None:
        scheduler.handovers[starting := object()] = lambda: True  # `start` waits for the thread to come up
        try:
            real(thread)
        finally:
            del scheduler.handovers[starting]
        return
    work.checkpoint()
    giver, run, streak, start = work.current(), thread.run, scheduler.timers.streak(), turns.fork()

    def run_for_giver() -> None:
        vars(thread).pop("run", None)
        work.adopt(giver)
        if giver is OUTSIDE:
            return run()  # type: ignore[no-any-return]
        scheduler.timers.continue_streak(streak)
        worker = scheduler.enrol(giver, "thread", handover=thread, will_retire=True)
        try:
            start()
            run()
        except Stopped:
            pass
        except BaseException as error:  # reported now, while the run still waits for this thread
            threading.excepthook(threading.ExceptHookArgs([type(error), error, error.__traceback__, thread]))
        finally:
            scheduler.retire(worker)

    thread.run = run_for_giver
    if giver is not OUTSIDE:
        scheduler.handovers[thread] = lambda: True
    try:
        real(thread)
    except RuntimeError:
        scheduler.handovers.pop(thread, None)
        raise


def _submit(real: Real, pool: ThreadPoolExecutor, job: Real, /, *args: Any, **kwargs: Any) -> Any:
    work.checkpoint()
    giver = work.current()
    if giver is OUTSIDE:
        return real(pool, _run_outside, job, args, kwargs)
    # A future of our own, so that the job counts as busy until its result has woken whoever waits for it.
    future: Future[Any] = Future()
    at_work, size, start = _jobs_at_work.setdefault(pool, set()), pool._max_workers, turns.fork()

    def run_for_giver() -> None:
        work.adopt(giver)
        with scheduler.lock:
            at_work.add(future)
            worker = scheduler.enrol(giver, "job", handover=future, will_retire=True)
        try:
            if future.set_running_or_notify_cancel():
                try:
                    work.checkpoint()
                    start()
                    result = job(*args, **kwargs)
                except BaseException as error:
                    future.set_exception(error)
                else:
                    future.set_result(result)
        finally:
            at_work.discard(future)
            scheduler.retire(worker)

    def pass_on_refusal(queued: Future[None]) -> None:
        if not future.done():
            if queued.cancelled():
                future.cancel()
            else:
                future.set_exception(queued.exception())
        scheduler.handovers.pop(future, None)

    scheduler.handovers[future] = lambda: len(at_work) < size
    try:
        unwatched(real, pool, run_for_giver).add_done_callback(pass_on_refusal)
    except RuntimeError:
        scheduler.handovers.pop(future, None)
        raise
    return future


def _run_outside(job: Real, args: Any, kwargs: Any) -> Any:
    work.adopt(OUTSIDE)
    return job(*args, **kwargs)


def _notify(real: Real, condition: Any, n: int = 1) -> None:
    """A thread from before the harness joins the app's workers when the app wakes it."""
    if condition._waiters and scheduler.attempts and (giver := running_attempt()):
        strangers = [each for each, _ in zip(condition._waiters, range(n), strict=False) if not isinstance(each, Wait)]
        if strangers:
            _meet(condition, giver, strangers)
    real(condition, n)


def _meet(condition: Any, giver: Work, strangers: list[object]) -> None:
    # The first thing that a woken thread does is to take back the condition's lock.
    restore, deadline = condition._acquire_restore, clock.real() + GRACE

    def restore_and_enrol(held: object) -> None:
        restore(held)
        with scheduler.lock:
            if strangers and not scheduler.me():
                handover = strangers.pop()
                if not strangers:
                    condition._acquire_restore = restore
                if work.is_tests_thread() or asyncio._get_running_loop():
                    scheduler.handovers.pop(handover, None)
                else:
                    work.adopt(giver)
                    scheduler.enrol(giver, "thread", handover)

    def is_coming() -> bool:
        """One whose wait had just timed out was already past that step, and never comes."""
        if clock.real() > deadline:
            condition._acquire_restore = restore
            while strangers:
                scheduler.handovers.pop(strangers.pop(), None)
        return bool(strangers)

    condition._acquire_restore = restore_and_enrol
    scheduler.handovers.update(dict.fromkeys(strangers, is_coming))


def _put(real: Real, channel: Any, item: object) -> None:
    real(channel, item)
    with suppress(TypeError):  # a subclass that cannot be hashed
        _givers.setdefault(channel, {}).setdefault(id(item), []).append(work.current())


def _giver_of(channel: object, item: object) -> Work | None:
    """Whom the reader of this item now works for, unless it is the test or is already at work for a run."""
    with suppress(TypeError, KeyError):
        items = _givers[channel]
        giver = items[id(item)].pop(0)
        if not items[id(item)]:
            del items[id(item)]
        return giver if _is_free() else None
    return None


def _is_free() -> bool:
    """A thread that serves one request after another is free for the next, even while this one goes on."""
    attempt, worker = running_attempt(), scheduler.me()
    if attempt and attempt.takes_turns and worker and worker.role == "thread":
        return attempt.has_crashed or worker.born < attempt.began
    return not attempt


def _get(real: Real, channel: Any) -> Any:
    item = real(channel)
    if (giver := _giver_of(channel, item)) and not work.is_tests_thread():
        work.adopt(giver)
        if worker := scheduler.me():
            worker.work = giver
        elif giver.is_running:
            scheduler.enrol(giver, "thread")
    return item


def _get_in_task(real: Real, channel: Any) -> Any:
    item = real(channel)
    if (giver := _giver_of(channel, item)) and work.owner():  # the test's own task stays the test's
        work.adopt(giver, whole_thread=False)
        if giver.is_running and asyncio._get_running_loop() and (task := asyncio.current_task()):
            giver.add_task(task)
    return item


def _create_task(real: Real, loop: asyncio.BaseEventLoop, coroutine: Any, **options: Any) -> Any:
    code = getattr(coroutine, "cr_code", None)
    if not work.owner() and not (loop.is_running() and code and is_users(code.co_filename)):
        return real(loop, coroutine, **options)  # a test, or the machinery that runs it
    task = work.call_for(giver := work.current(), real, loop, coroutine, **options)
    if giver.is_running:
        giver.add_task(task)
        strands.of_task[task] = strands.current().fork()
    return task


def _call_soon_threadsafe(real: Real, loop: asyncio.BaseEventLoop, *call: Any, **options: Any) -> Any:
    giver, worker = work.current(), scheduler.workers.get(getattr(loop, "_thread_id", None))
    if worker:
        if isinstance(wait := worker.wait, Select) and wait.loop is loop:
            wait.is_woken = True
    elif scheduler.attempts and isinstance(loop, asyncio.SelectorEventLoop) and loop.is_running():
        scheduler.handovers[loop] = loop.is_running
        work.call_for(giver, real, loop, _enrol_loop, giver, loop)
    return work.call_for(giver, real, loop, *call, **options)


def _enrol_loop(giver: Work, loop: asyncio.BaseEventLoop) -> None:
    with scheduler.lock:
        scheduler.handovers.pop(loop, None)
        if scheduler.attempts:
            scheduler.enrol(giver, "loop")


def _spawn(real: Real, child: subprocess.Popen[Any], *args: Any, **kwargs: Any) -> None:
    real(child, *args, **kwargs)
    if attempt := running_attempt():
        attempt.children.append(lambda: _is_alive(child.pid) and child.returncode is None)


def _start_process(real: Real, child: BaseProcess) -> None:
    real(child)
    if (attempt := running_attempt()) and (pid := child.pid):
        attempt.children.append(lambda: _is_alive(pid))


def _is_alive(pid: int) -> bool:
    """Until its parent has collected it, which is the app's business."""
    try:
        return sys.platform == "win32" or os.kill(pid, 0) is None  # type: ignore[func-returns-value]
    except OSError:
        return False


HOOKS: list[tuple[type, str, Real]] = [
    (threading.Thread, "start", _start),
    (ThreadPoolExecutor, "submit", _submit),
    (threading.Condition, "notify", _notify),
    *((kind, "_put", _put) for kind in (queue.Queue, queue.LifoQueue, queue.PriorityQueue)),
    *((kind, "_get", _get) for kind in (queue.Queue, queue.LifoQueue, queue.PriorityQueue)),
    *((kind, "_put", _put) for kind in (asyncio.Queue, asyncio.LifoQueue, asyncio.PriorityQueue)),
    *((kind, "_get", _get_in_task) for kind in (asyncio.Queue, asyncio.LifoQueue, asyncio.PriorityQueue)),
    (asyncio.BaseEventLoop, "create_task", _create_task),
    (asyncio.BaseEventLoop, "call_soon_threadsafe", _call_soon_threadsafe),
    (subprocess.Popen, "__init__", _spawn),
    (BaseProcess, "start", _start_process),
]

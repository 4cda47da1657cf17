"""Call an app, sync or async, from a sync test, an async test or a notebook cell, and see all its work through."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakSet

from pytest_loopgrid.runtime import clock, strands, waits, work
from pytest_loopgrid.runtime.attempt import Attempt
from pytest_loopgrid.runtime.hosts import OnError, OwnLoop, OwnThread
from pytest_loopgrid.runtime.scheduler import scheduler
from pytest_loopgrid.runtime.work import Stopped
from pytest_loopgrid.runtime.workers import Wait

App = Callable[[], Any]
T = TypeVar("T")

_APP_ERRORS = Exception, SystemExit, asyncio.CancelledError
_LONGEST_POLL = 2.0
_TIME_TO_UNWIND = 2.0
"""Real seconds that a stopped app gets. What is left after that can reach no stand-in and no replaced function."""


class Ending(NamedTuple):
    result: Any = None
    error: BaseException | None = None


@dataclass(frozen=True)
class Beside(Generic[T]):
    """Calls that go on at the same time as another caller's."""

    caller: "Caller"
    future: Future[T]


class Caller:
    """Makes the calls of one `run` or `sweep`. Awaitables run on `loop`, or each on a loop of its own.

    `is_due` says that something is plainly still to come, perhaps from a poller that we have not met yet.
    """

    def __init__(self, on_error: OnError, is_due: Callable[[], bool], loop: asyncio.AbstractEventLoop | None) -> None:
        self._on_error, self._is_due, self.loop = on_error, is_due, loop
        self._attempt: Attempt | None = None
        self._is_cancelled = False
        self._aside: OwnThread | None = None
        self._finished: Future[Any] | None = None
        self._others: WeakSet[Caller] = WeakSet()

    def call(self, app: App, attempt: Attempt) -> Ending:
        """How the app ended, once its late work is done. However this call ends, the app does not run on."""
        __tracebackhide__ = True
        self._attempt = attempt
        call = partial(copy_context().run, self._see_through, app, attempt)
        clock.replace_sleep(waits.sleep)
        scheduler.begin(attempt)
        try:
            if self._is_cancelled:
                raise asyncio.CancelledError
            # CrewAI's `kickoff` refuses a thread that runs a loop, as a notebook's does.
            ending = self._call_aside(call, attempt) if self.loop or asyncio._get_running_loop() else call()
        except BaseException as error:
            scheduler.stop(attempt)
            if not ((attempt.stuck or attempt.has_crashed) and _is_only_stopped(error)):
                raise
            ending = Ending()
        finally:
            try:
                if attempt.stopped:
                    _let_unwind(attempt)
                    attempt.on_unwound()
            finally:
                scheduler.end(attempt)
        if attempt.stopped and not attempt.stuck and (self._is_cancelled or not attempt.has_crashed):
            raise asyncio.CancelledError
        return Ending(ending.result) if attempt.stuck else ending

    async def beside_this_loop(self, calls: Callable[[], T]) -> T:
        """Make blocking calls while the running loop stays free to run what they hand it."""
        __tracebackhide__ = True
        with OwnThread() as thread:
            self._finished = finished = thread.submit(partial(copy_context().run, calls))
        result = asyncio.wrap_future(finished)
        try:
            while not result.done():  # a notebook's kernel acts on Stop only once its loop wakes
                await asyncio.wait([result], timeout=0.1)
            return result.result()
        except asyncio.CancelledError:
            self._cancel()
            result.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([result])
            raise

    def beside(
        self, calls: Callable[["Caller"], T], context: Context, loop: asyncio.AbstractEventLoop | None
    ) -> Beside[T]:
        """Have another caller make calls on a thread of its own. It is cancelled along with this one."""
        self._others.add(other := Caller(self._on_error, self._is_due, loop))
        other._is_cancelled = self._is_cancelled
        with OwnThread() as thread:
            other._finished = future = thread.submit(partial(context.copy().run, calls, other))
        return Beside(other, future)

    def close(self) -> None:
        """Stop whatever is still going on, and wait until it has let go of the harness."""
        if self._finished and not self._finished.done():
            self._cancel()
            with suppress(TimeoutError):
                self._finished.exception(3 * _TIME_TO_UNWIND)
        if self._aside:
            self._aside.close()

    def _cancel(self) -> None:
        self._is_cancelled = True
        for other in [*self._others]:
            other._cancel()
        if self._attempt:
            scheduler.stop(self._attempt)

    def _call_aside(self, call: Callable[[], Ending], attempt: Attempt) -> Ending:
        __tracebackhide__ = True
        self._aside = self._aside or OwnThread()
        over: SimpleQueue[object] = SimpleQueue()
        attempt.on_stopped.append(partial(over.put, None))
        (future := self._aside.submit(call)).add_done_callback(over.put)
        while not (future.done() or attempt.stopped):
            with suppress(Empty):  # a signal that lands on another thread is handled only once this one wakes
                over.get(timeout=0.1)
        if future.done():
            return future.result()
        self._aside.close()
        self._aside = None
        raise Stopped

    def _see_through(self, app: App, attempt: Attempt) -> Ending:
        __tracebackhide__ = True
        work.adopt(attempt, whole_thread=False)
        strands.adopt(attempt.strand)
        with scheduler.as_caller(attempt):
            ending = self._call(app, attempt)
            _settle(attempt)
            self._await_pollers(attempt)
            # Tasks on a loop that the app ran for a while would go on when it next does.
            for loop in {task.get_loop() for task in attempt.tasks.copy()}:
                if not (loop.is_running() or loop.is_closed() or loop is self.loop):
                    loop.run_until_complete(_settled(attempt))
        return ending

    def _await_pollers(self, attempt: Attempt) -> None:
        """One that was started before any harness is in a real sleep, and shows only when it next pauses."""
        deadline = clock.real() + _LONGEST_POLL
        while (unmet := [*filter(waits.may_poll, threading.enumerate())]) and self._is_due():
            if clock.real() > deadline:
                waits.looked_at.update(unmet)
            clock.real_sleep(0.01)
            _settle(attempt)

    def _call(self, app: App, attempt: Attempt) -> Ending:
        try:
            result = app()
            if inspect.isgenerator(result):  # a streaming handler does nothing until it is read
                result = [*result]
        except _APP_ERRORS as error:
            return Ending(error=error)
        if inspect.isasyncgen(result):
            result = _read(result)
        if not inspect.isawaitable(result):
            return Ending(result)
        if self.loop:
            return asyncio.run_coroutine_threadsafe(_await(result, attempt), self.loop).result()
        # With a factory the runner leaves alone whatever loop an async test plugin has set for this thread.
        with asyncio.Runner(loop_factory=partial(OwnLoop, self._on_error)) as runner:
            try:  # not `runner.run`, which would turn Ctrl-C into a cancellation that the app can swallow
                return runner.get_loop().run_until_complete(_await(result, attempt))
            except BaseException:
                scheduler.stop(attempt)
                raise


async def _read(stream: AsyncIterator[T]) -> list[T]:
    return [item async for item in stream]


async def _await(awaitable: Awaitable[Any], attempt: Attempt) -> Ending:
    attempt.loop = asyncio.get_running_loop()
    strands.adopt(attempt.strand)
    is_seen = isinstance(attempt.loop, asyncio.BaseEventLoop)
    before = set() if is_seen else asyncio.all_tasks() - {asyncio.current_task()}
    if not is_seen and (task := asyncio.current_task()):
        attempt.add_task(task)
    try:
        ending = Ending(await awaitable)
    except _APP_ERRORS as error:
        ending = Ending(error=error)
    for task in () if is_seen else asyncio.all_tasks() - before:
        attempt.add_task(task)
    await _settled(attempt)
    return ending


async def _settled(attempt: Attempt) -> None:
    loop = asyncio.get_running_loop()
    done = asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(done.set)

    attempt.tasks.discard(asyncio.current_task())
    attempt.on_stopped.append(wake)
    work.checkpoint()
    scheduler.when_settled(attempt, wake)
    await done.wait()


def _settle(attempt: Attempt) -> None:
    wait, caller = Wait(is_timed=False), scheduler.me()
    assert caller
    scheduler.when_settled(attempt, wait.release)
    scheduler.block(caller, wait)
    with scheduler.lock:
        if names := [each.thread.name for each in scheduler.locked_out(attempt) if each.probe.saw_lock]:
            scheduler.stop(attempt, f"the app's thread {names[0]!r} waits for a lock that nothing will release")


def _let_unwind(attempt: Attempt) -> None:
    deadline = clock.real() + _TIME_TO_UNWIND
    while clock.real() < deadline and not scheduler.has_unwound(attempt):
        clock.real_sleep(0.001)


def _is_only_stopped(error: BaseException) -> bool:
    """Rather than interrupted by the user or the test runner."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_only_stopped, error.exceptions))
    return isinstance(error, (Stopped, *_APP_ERRORS))

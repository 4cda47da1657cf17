"""Call an app, sync or async, from a sync test, an async test or a notebook cell, and see all its work through."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache, partial, wraps
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from pytest_loopgrid.runtime import clock, handovers, threads, waits, work
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.scheduler import Attempt, scheduler
from pytest_loopgrid.runtime.work import Stopped, Work
from pytest_loopgrid.runtime.workers import Wait

App = Callable[[], Any]
OnError = Callable[[BaseException], object]
T = TypeVar("T")

_APP_ERRORS = Exception, SystemExit, asyncio.CancelledError
_LONGEST_POLL = 2.0
_TIME_TO_UNWIND = 2.0
"""Real seconds that a stopped app gets. What is left after that can reach no stand-in and no replaced function."""
_pool = ThreadPoolExecutor(256, "loopgrid-worker")
"""For all runs' `to_thread` calls. Starting and joining a pool for each run would be a twentieth of a test."""


class Ending(NamedTuple):
    result: Any = None
    error: BaseException | None = None


@contextmanager
def watching(on_error: OnError) -> Iterator[Work]:
    """The span of one harness. `on_error` is told of each exception that ends a thread."""
    _install_hooks()
    threads.prepare_to_interrupt()
    clock.replace_sleep(waits.sleep)
    report = threading.excepthook

    def record(death: threading.ExceptHookArgs) -> None:
        if not isinstance(death.exc_value, Stopped):
            if death.exc_value and not work.current().stopped:
                on_error(death.exc_value)
            report(death)

    with work.harness_open() as whole, clock.branch(), patched(threading, "excepthook", record):
        yield whole


@cache
def _install_hooks() -> None:
    """They stay, since work that outlives its harness must still be known. Other code passes straight through."""
    for kind, name, hook in *handovers.HOOKS, *waits.HOOKS:
        setattr(kind, name, _hooked(getattr(kind, name), hook))
    for module, name, reading in waits.CLOCKS:
        setattr(module, name, reading)


def _hooked(real: Callable[..., T], hook: Callable[..., T]) -> Callable[..., T]:
    @wraps(real)
    def method(*args: Any, **kwargs: Any) -> T:
        __tracebackhide__ = True
        return hook(real, *args, **kwargs)

    return method


class Caller:
    """Makes the calls of one `run` or `sweep`. Awaitables run on `loop`, or each on a loop of its own.

    `is_due` says that something is plainly still to come, perhaps from a poller that we have not met yet.
    """

    def __init__(self, on_error: OnError, is_due: Callable[[], bool], loop: asyncio.AbstractEventLoop | None) -> None:
        self._on_error, self._is_due, self._loop = on_error, is_due, loop
        self._attempt: Attempt | None = None
        self._is_cancelled = False
        self._aside: _Thread | None = None
        self._finished: Future[Any] | None = None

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
            ending = self._call_aside(call, attempt) if self._loop or asyncio._get_running_loop() else call()
        except BaseException as error:
            scheduler.stop(attempt)
            if not (attempt.stuck and _is_only_stopped(error)):
                raise
            ending = Ending()
        finally:
            try:
                if attempt.stopped:
                    _let_unwind(attempt)
            finally:
                scheduler.end(attempt)
        if attempt.stopped and not attempt.stuck:
            raise asyncio.CancelledError
        return Ending(ending.result) if attempt.stuck else ending

    async def beside_this_loop(self, calls: Callable[[], T]) -> T:
        """Make blocking calls while the running loop stays free to run what they hand it."""
        __tracebackhide__ = True
        with _Thread() as thread:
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
        if self._attempt:
            scheduler.stop(self._attempt)

    def _call_aside(self, call: Callable[[], Ending], attempt: Attempt) -> Ending:
        __tracebackhide__ = True
        self._aside = self._aside or _Thread()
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
        with scheduler.as_caller(attempt):
            ending = self._call(app, attempt)
            _settle(attempt)
            self._await_pollers(attempt)
            # Tasks on a loop that the app ran for a while would go on when it next does.
            for loop in {task.get_loop() for task in attempt.tasks.copy()}:
                if not (loop.is_running() or loop.is_closed() or loop is self._loop):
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
        if self._loop:
            return asyncio.run_coroutine_threadsafe(_await(result, attempt), self._loop).result()
        # With a factory the runner leaves alone whatever loop an async test plugin has set for this thread.
        with asyncio.Runner(loop_factory=partial(_OwnLoop, self._on_error)) as runner:
            try:  # not `runner.run`, which would turn Ctrl-C into a cancellation that the app can swallow
                return runner.get_loop().run_until_complete(_await(result, attempt))
            except BaseException:
                scheduler.stop(attempt)
                raise


async def _read(stream: AsyncIterator[T]) -> list[T]:
    return [item async for item in stream]


async def _await(awaitable: Awaitable[Any], attempt: Attempt) -> Ending:
    is_seen = isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop)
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
        unfinished = (each for each in scheduler.workers_of(attempt) if each.wait is None and each is not caller)
        if names := [each.thread.name for each in unfinished if each.probe.saw_lock and not each.thread.daemon]:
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


class _OwnLoop(getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)):  # type: ignore[misc]
    def __init__(self, on_error: OnError) -> None:
        super().__init__()
        self._on_error = on_error

    def run_in_executor(self, executor: Executor | None, *job: Any) -> Any:
        return super().run_in_executor(executor or self._default_executor or _pool, *job)

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        if not isinstance(error := context.get("exception"), Stopped):
            if error and not work.current().stopped:
                self._on_error(error)
            super().default_exception_handler(context)


class _Thread:
    """Not a pool's thread: one that the app has blocked for ever must not keep the process alive."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        with handovers.unwatched():
            threading.Thread(target=self._serve, name="loopgrid-run", daemon=True).start()

    def __enter__(self) -> "_Thread":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._calls.put((call, future))
        return future

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        with suppress(Stopped):
            for call, future in iter(self._calls.get, None):
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

"""Call an app, sync or async, from a sync test, an async test or a notebook cell."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from pytest_loopgrid.runtime import adapters, late_work
from pytest_loopgrid.standins.core.rules.lifecycle import EXECUTIONS
from pytest_loopgrid.timeline import Alarm, Effect, RunStarted, Timeline, Write

App = Callable[[], Any]
T = TypeVar("T")

_APP_ERRORS = Exception, SystemExit, asyncio.CancelledError


class Ending(NamedTuple):
    result: Any = None
    error: BaseException | None = None


def call_app(app: App, loop: asyncio.AbstractEventLoop | None, timeline: Timeline) -> Ending:
    """How the app ended, once its late work is done. An awaitable runs on `loop`, or on a loop of its own."""
    bystanders = late_work.busy_threads()
    with late_work.running_an_app(threading.current_thread()):
        ending = copy_context().run(_call, app, loop, timeline, lambda: late_work.busy_threads() - bystanders)
        settle(timeline, bystanders)
    return ending


def settle(timeline: Timeline, bystanders: set[threading.Thread]) -> None:
    adapters.flush()
    for name in late_work.wait_for_threads(timeline, bystanders):
        message = f"the app's thread {name!r} was still at work after {late_work.PATIENCE:g} s, and may yet pay"
        timeline.add(Alarm("unscripted", message))
    if bystanders:
        late_work.wait_for_pollers(bystanders, lambda: _lacks_evidence(timeline))


def _lacks_evidence(timeline: Timeline) -> bool:
    """Whether the latest run has paid more often than it has tried to record that."""
    records = [*takewhile(lambda record: not isinstance(record, RunStarted), reversed(timeline.records))]
    writes = [record.event_type for record in records if isinstance(record, Write)]
    paid = sum(isinstance(record, Effect) and record.status == "paid" for record in records)
    return bool(writes) and paid > sum(map(writes.count, EXECUTIONS))


def outside_any_loop(work: Callable[[], T]) -> T:
    """Do blocking work here, or on another thread if this one runs a loop, where CrewAI's `kickoff` refuses."""
    return work() if asyncio._get_running_loop() is None else _on_new_thread(work).result()


async def beside_this_loop(work: Callable[[asyncio.AbstractEventLoop], T]) -> T:
    """Do blocking work while the running loop stays free to run what the work hands it."""
    loop = asyncio.get_running_loop()
    return await asyncio.wrap_future(_on_new_thread(lambda: work(loop)))


def _call(app: App, loop: asyncio.AbstractEventLoop | None, timeline: Timeline, busy: Callable[[], object]) -> Ending:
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
    if loop:
        return asyncio.run_coroutine_threadsafe(_await(result, busy), loop).result()
    # With a factory the runner leaves alone whatever loop an async test plugin has set for this thread.
    with asyncio.Runner(loop_factory=lambda: late_work.OwnLoop(timeline)) as runner:
        return runner.run(_await(result, busy))


async def _read(stream: AsyncIterator[T]) -> list[T]:
    return [item async for item in stream]


async def _await(awaitable: Awaitable[Any], busy: Callable[[], object]) -> Ending:
    unrelated = asyncio.all_tasks()
    with late_work.running_an_app(asyncio.current_task()):
        try:
            ending = Ending(await awaitable)
        except _APP_ERRORS as error:
            ending = Ending(error=error)
        await late_work.wait_for_tasks(unrelated, busy)
    return ending


def _on_new_thread(work: Callable[[], T]) -> Future[T]:
    """Not a pool's thread: many concurrent runs would fill the pool that their own tools need."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def deliver() -> None:
        try:
            with late_work.running_an_app(threading.current_thread()):
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[deliver], name="loopgrid-run", daemon=True).start()
    return future

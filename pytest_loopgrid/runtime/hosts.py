"""The threads and event loops on which the harness runs an app."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from pytest_loopgrid.runtime import handovers, work
from pytest_loopgrid.runtime.work import Stopped

OnError = Callable[[BaseException], object]
T = TypeVar("T")

_pool = ThreadPoolExecutor(256, "loopgrid-worker")
"""For all runs' `to_thread` calls. Starting and joining a pool for each run would be a twentieth of a test."""


class OwnLoop(getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop)):  # type: ignore[misc]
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


class OwnThread:
    """Not a pool's thread: one that the app has blocked for ever must not keep the process alive."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        handovers.unwatched(threading.Thread(target=self._serve, name="loopgrid-run", daemon=True).start)

    def __enter__(self) -> "OwnThread":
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

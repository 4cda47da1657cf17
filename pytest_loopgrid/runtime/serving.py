"""How async code calls a stand-in, which is plain sync code."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import ParamSpec, TypeVar

from pytest_loopgrid.runtime import turns
from pytest_loopgrid.runtime.attempt import running_attempt
from pytest_loopgrid.runtime.scheduler import scheduler
from pytest_loopgrid.runtime.turns import Turn, current_turn
from pytest_loopgrid.runtime.workers import Wait, Worker

P = ParamSpec("P")
T = TypeVar("T")

_pool = ThreadPoolExecutor(256, "loopgrid-stand-in")


async def served(serve: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Yield to other tasks before and after `serve`, as a call over a network does. It may run on another thread."""
    __tracebackhide__ = True
    await asyncio.sleep(0)
    try:
        if not (attempt := running_attempt()):
            return serve(*args, **kwargs)
        token = current_turn.set(turn := await turns.taken_by_task(attempt))
        try:
            if attempt.may_be_delayed() and (worker := scheduler.me()):
                reply = _begun_aside(partial(serve, *args, **kwargs), turn, worker)
            else:
                return serve(*args, **kwargs)
        finally:
            current_turn.reset(token)
        return reply.result() if reply.done() else await asyncio.wrap_future(reply)
    finally:
        await asyncio.sleep(0)


def _begun_aside(serve: Callable[[], T], turn: Turn, worker: Worker) -> Future[T]:
    """The loop stands still unless the call is delayed, so tasks run in the same order as if it were served here."""
    wait = Wait(is_timed=True)
    turn.on_delay = wait.release
    reply = _pool.submit(copy_context().run, serve)
    reply.add_done_callback(lambda _: wait.release())
    scheduler.block(worker, wait)
    return reply

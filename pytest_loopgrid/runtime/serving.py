"""How async code calls a stand-in, which is plain sync code."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


async def served(serve: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Yield to other tasks before and after `serve`, as a call over a network does. It may run on another thread."""
    __tracebackhide__ = True
    await asyncio.sleep(0)
    try:
        return serve(*args, **kwargs)
    finally:
        await asyncio.sleep(0)

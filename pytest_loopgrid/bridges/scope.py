"""The stretch of a program that belongs to a decision, and the wrapper that puts a tool's code behind its gate."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pytest_loopgrid.bridges.decision import Decision
from pytest_loopgrid.bridges.errors import denied
from pytest_loopgrid.bridges.mandate import ToolCall
from pytest_loopgrid.timeline.calls import tool_key


@dataclass(eq=False)
class Scope:
    decision: Decision
    read_only_tools: frozenset[str]
    outer: "Scope | None" = None
    abandoned: bool = False
    """Its caller has given up, so no tool may start in it."""

    def guards(self, tool: str, *, harmless: bool = False) -> bool:
        """Whether a tool must pass the gate. The proposed one always must, whatever else is said of it."""
        return self.decision.proposes(tool) or not (harmless or tool_key(tool) in self.read_only_tools)

    def run(self, call: ToolCall, body: Callable[[], Any]) -> Any:
        """Run a tool's code if the gate allows, and record how it ended. An awaitable ends when it is awaited."""
        request = self._admit(call)
        self.decision.ran = True
        try:
            result = body()
        except BaseException as error:
            self.decision.raised(request, error)
            self.decision.outbox.deliver()
            raise
        if inspect.isawaitable(result):
            return self._finish(call, request, lambda: result)
        self.decision.returned(request, result, failed=call.reports_failure(result))
        self.decision.outbox.deliver()
        return result

    async def arun(self, call: ToolCall, body: Callable[[], Awaitable[Any]]) -> Any:
        request = await asyncio.to_thread(self._admit, call)
        self.decision.ran = True
        return await self._finish(call, request, body)

    async def _finish(self, call: ToolCall, request: dict[str, Any], body: Callable[[], Awaitable[Any]]) -> Any:
        try:
            result = await body()
        except BaseException as error:
            self.decision.raised(request, error)
            raise
        else:
            self.decision.returned(request, result, failed=call.reports_failure(result))
            return result
        finally:
            self.decision.outbox.deliver_soon()  # out of reach of a cancellation
            await asyncio.to_thread(self.decision.outbox.deliver)

    def _admit(self, call: ToolCall) -> dict[str, Any]:
        self._refuse_if_abandoned(call)
        request = self.decision.admit(call)
        self._refuse_if_abandoned(call)  # recording the request takes time
        return request

    def _refuse_if_abandoned(self, call: ToolCall) -> None:
        if self._is_abandoned():
            error = denied("cancelled", "the run was cancelled before the tool started", self.decision.id)
            self.decision.turn_away(call, error)
            self.decision.flush()
            raise error

    def _is_abandoned(self) -> bool:
        outer = self.outer
        return self.abandoned or (outer is not None and outer.decision is self.decision and outer._is_abandoned())


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Set a context variable for a block. Unlike a token, this may end in another context, as in a notebook."""
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)


class Intercepted:
    """A tool with some attributes swapped, to hand to the framework's own method in place of `self`.

    The framework then parses and counts as usual, and the user's tool is left as it is.
    """

    def __init__(self, tool: object, /, **swapped: object) -> None:
        vars(self).update(swapped, _intercepted_tool=tool)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._intercepted_tool.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._intercepted_tool, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._intercepted_tool, name, value)


def wrap_once(owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
    """Wrap a method of a class for good. Outside any decision the wrappers only pass the call on."""
    method = getattr(owner, name)
    if getattr(method, "loopgrid_gate", None) is not method:
        wrapper = wrap(method)
        wrapper.loopgrid_gate = wrapper
        setattr(owner, name, wrapper)

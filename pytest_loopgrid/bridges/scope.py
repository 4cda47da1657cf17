"""The stretch of a program that belongs to a decision, and how a tool's code runs behind its gate."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pytest_loopgrid.bridges import mcp
from pytest_loopgrid.bridges.errors import denied
from pytest_loopgrid.bridges.gate import DecisionGate
from pytest_loopgrid.bridges.outbox import PendingEvent
from pytest_loopgrid.bridges.tool_call import ToolCall
from pytest_loopgrid.bridges.wrapping import setting
from pytest_loopgrid.timeline.calls import tool_key

running: ContextVar["AdmittedCall | None"] = ContextVar("loopgrid_admitted_call", default=None)


@dataclass(eq=False)
class DecisionScope:
    gate: DecisionGate
    read_only_tools: frozenset[str]
    outer: "DecisionScope | None" = None
    abandoned: bool = False
    """Its caller has given up, so no tool may start in it."""

    def guards(self, tool: str, *, harmless: bool = False) -> bool:
        """Whether a tool must pass the gate. A proposed one always must, whatever else is said of it."""
        return self.gate.proposes(tool) or not (harmless or tool_key(tool) in self.read_only_tools)

    def name_of(self, tool: str, on_its_server: str | None) -> str:
        """A framework prefixes an MCP tool's name. The proposal, and `read_only_tools`, may leave the prefix out."""
        if not on_its_server or self.gate.proposes(tool):
            return tool
        is_known = self.gate.proposes(on_its_server) or tool_key(on_its_server) in self.read_only_tools
        return on_its_server if is_known else tool

    @property
    def in_action(self) -> bool:
        """Whether the caller is an admitted tool's own code. The tools that it calls are part of the action."""
        admitted = running.get()
        return admitted is not None and admitted.scope is self and admitted.in_charge

    def run(self, call: ToolCall, body: Callable[[], Any]) -> Any:
        """Run a tool's code if the gate allows, and record how it ended. An awaitable ends when it is awaited."""
        admitted = self._admit(call)
        try:
            with admitted.at_work():
                result = body()
        except BaseException:
            self.gate.evidence.outbox.deliver()
            raise
        if inspect.isawaitable(result):
            return self._finish(admitted, lambda: result)
        admitted.returned(result)
        self.gate.evidence.outbox.deliver()
        return result

    async def arun(self, call: ToolCall, body: Callable[[], Awaitable[Any]]) -> Any:
        return await self._finish(await asyncio.to_thread(self._admit, call), body)

    async def _finish(self, admitted: "AdmittedCall", body: Callable[[], Awaitable[Any]]) -> Any:
        outbox = self.gate.evidence.outbox
        try:
            with admitted.at_work():
                result = await body()
            admitted.returned(result)
            return result
        finally:
            outbox.deliver_soon()  # out of reach of a cancellation
            await asyncio.to_thread(outbox.deliver)

    def _admit(self, call: ToolCall) -> "AdmittedCall":
        self._refuse_if_abandoned(call)
        request = self.gate.admit(call)
        self._refuse_if_abandoned(call)  # recording the request takes time
        return AdmittedCall(self, call, request)

    def _refuse_if_abandoned(self, call: ToolCall) -> None:
        if self._is_abandoned():
            error = denied("cancelled", "the run was cancelled before the tool started", self.gate.id)
            self.gate.evidence.turned_away(call, error)
            self.gate.flush()
            raise error

    def _is_abandoned(self) -> bool:
        outer = self.outer
        return self.abandoned or (outer is not None and outer.gate is self.gate and outer._is_abandoned())


@dataclass(eq=False)
class AdmittedCall:
    scope: DecisionScope
    call: ToolCall
    request: PendingEvent
    traffic: mcp.McpTraffic = field(default_factory=mcp.McpTraffic)
    in_charge: bool = True
    """False once an agent that the tool started has asked for a tool."""

    @contextmanager
    def at_work(self) -> Iterator[None]:
        gate = self.scope.gate
        gate.ran = True
        mcp.watch_sessions()
        try:
            with setting(running, self), setting(mcp.traffic, self.traffic):
                yield
        except BaseException as error:
            gate.close_step(self.request)
            gate.evidence.raised(self.request, error)
            raise

    def returned(self, result: object) -> None:
        status = self.traffic.status or ("failed" if self.call.reports_failure(result) else "completed")
        if status == "effect_unknown":
            self.scope.gate.close_step(self.request)
        self.scope.gate.evidence.returned(self.request, status, result)

"""The CrewAI bridge."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from crewai.events import LLMCallCompletedEvent, ToolUsageStartedEvent
from crewai.events.stream_context import add_stream_sink, reset_stream_sinks
from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure

from pytest_loopgrid.bridges import checked
from pytest_loopgrid.bridges.bridge import Bridge
from pytest_loopgrid.bridges.errors import outside_any_decision
from pytest_loopgrid.bridges.mandate import Mandate, ToolCall, parameters_of
from pytest_loopgrid.bridges.payloads import plain
from pytest_loopgrid.bridges.scope import Intercepted, Scope, setting, wrap_once
from pytest_loopgrid.timeline.calls import tool_key

__all__ = ["LoopGridCrewAI"]

GUARDED: WeakKeyDictionary["LoopGridCrewAI", frozenset[str]] = WeakKeyDictionary()
"""For each live bridge, the tools that it refuses outside any decision. It is process-wide, as CrewAI's hooks are."""
ON_INSTALL: list[Callable[["LoopGridCrewAI"], object]] = []
"""Each is told when a bridge puts its guards in place."""

# The tools that CrewAI adds to an agent by itself. They stay within the crew, and a coworker's tools meet the gate.
_CREWAI_OWN_TOOLS = ("crewai.tools.agent_tools.", "crewai.tools.memory_tools", "crewai.skills.", "crewai.artifacts")

_log = logging.getLogger("pytest_loopgrid.bridges")
_scopes: ContextVar[Scope | None] = ContextVar("loopgrid_crewai_scope", default=None)
_running: ContextVar["_Admitted | None"] = ContextVar("loopgrid_crewai_admitted_tool", default=None)


class LoopGridCrewAI(Bridge):
    """Gates and records the crews that run within `decision_context`, and refuses their actions outside it."""

    _framework = "crewai"
    _default_agent_id = "crewai-agent"
    _scopes = _scopes
    guarded_tools: frozenset[str] = frozenset()
    """The tools that `install` was asked to guard."""
    _stray: tuple[str, set[str]] | None = None
    """The tool last refused outside any decision, and the decisions for which that call may have been meant."""
    _shut_down = False

    def install(self, *, guarded_tools: Collection[str] = ()) -> None:
        """Put the gate in place, and refuse `guarded_tools` outside any decision from now on.

        Opening a decision does the same for its tool, so an app that forgets this call is still guarded.
        """
        self._guard(declared=checked.names("guarded_tools", guarded_tools))

    def guard_only(self, tools: frozenset[str]) -> None:
        """Refuse only these tools outside decisions, until the bridge is next used."""
        self._stray = None
        if tools:
            GUARDED[self] = tools
        else:
            GUARDED.pop(self, None)

    def _guard(self, declared: Collection[str] = (), proposed: Collection[str] = ()) -> None:
        if self._shut_down:
            raise RuntimeError("this bridge has been shut down")
        with self._lock:
            _interpose()
            self.guarded_tools |= set(map(tool_key, declared))
            if self.require_scope:
                GUARDED[self] = self.guarded_tools.union(GUARDED.get(self, ()), map(tool_key, proposed))
        for observer in ON_INSTALL:
            observer(self)

    def shutdown(self) -> None:
        """Deliver what waits, and stop refusing tools outside decisions."""
        self._shut_down = True
        GUARDED.pop(self, None)
        self.flush()

    def assert_healthy(self, decision_id: str | None = None) -> None:
        """Also raises, once, if the action never ran because its tool was called outside the decision."""
        super().assert_healthy(decision_id)
        if self._stray:
            (tool, suspects), meant = self._stray, self._meant(decision_id)
            if any(decision.id in suspects for decision in meant) and not any(decision.ran for decision in meant):
                suspects.difference_update(decision.id for decision in meant)
                raise outside_any_decision(tool)

    def _refuse_stray(self, tool: str) -> NoReturn:
        self._stray = tool, {decision.id for decision in list(self._decisions.values()) if decision.proposes(tool)}
        error = outside_any_decision(tool)
        _log.warning("%s", error)  # CrewAI swallows the exception, and no decision can record it
        raise error

    def _expect(self, mandate: Mandate) -> None:
        self._guard(proposed=[mandate.call.tool])

    @contextmanager
    def _observing(self, scope: Scope) -> Iterator[None]:
        self.install()
        # A sink is called in the emitting thread. The bus's handlers run in a pool, in no fixed order.
        token = add_stream_sink(partial(_observe, scope))
        try:
            yield
        finally:
            with suppress(ValueError):  # a notebook may leave the block in another context, which has no sink
                reset_stream_sinks(token)


def _observe(scope: Scope, source: object, event: object) -> None:
    if isinstance(event, LLMCallCompletedEvent) and _scopes.get() is scope:
        scope.decision.model_completed(event.model, _without_ids(event.response), event.usage, event.finish_reason)
        scope.decision.outbox.deliver_soon()
    elif isinstance(event, ToolUsageStartedEvent) and (admitted := _running.get()):
        admitted.in_charge = False


def _without_ids(response: object) -> object:
    """A provider gives each tool call a random id."""
    if not isinstance(response, list):
        return response
    return [
        {key: value for key, value in part.items() if key not in ("id", "call_id", "toolUseId", "index")}
        if isinstance(part, dict)
        else part
        for part in plain(response)
    ]


def _interpose() -> None:
    """Stand between CrewAI's argument parsing and each tool's code: hooks run earlier, and miss ReAct's retries."""
    wrap_once(BaseTool, "run", partial(_entry, "_run"))
    wrap_once(BaseTool, "arun", partial(_entry, "_arun"))
    wrap_once(Tool, "run", partial(_entry, "func"))
    wrap_once(Tool, "arun", partial(_entry, "_arun"))
    wrap_once(CrewStructuredTool, "invoke", partial(_entry, "func"))
    wrap_once(CrewStructuredTool, "ainvoke", partial(_entry, "func"))
    wrap_once(BaseTool, "to_structured_tool", _catching_overrides)


def _entry(body: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap one of CrewAI's ways into a tool. It reaches the tool's code through the attribute `body`."""

    def guarded(tool: Any) -> Any:
        scope = _judge_of(tool)
        return Intercepted(tool, **{body: _gated(scope, tool, getattr(tool, body))}) if scope else tool

    @wraps(method)
    def enter(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(guarded(tool), *args, **kwargs)

    @wraps(method)
    async def aenter(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await method(guarded(tool), *args, **kwargs)

    return aenter if inspect.iscoroutinefunction(method) else enter


def _catching_overrides(method: Callable[..., Any]) -> Callable[..., Any]:
    """An agent converts each of its tools before use. A class with its own `run` is then gated from there on."""

    @wraps(method)
    def to_structured_tool(tool: BaseTool) -> Any:
        wrap_once(type(tool), "run", _whole)
        return method(tool)

    return to_structured_tool


def _whole(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def run(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = _judge_of(tool)
        body = partial(method, tool)
        return (_gated(scope, tool, body) if scope else body)(*args, **kwargs)

    return run


def _judge_of(tool: Any) -> Scope | None:
    """The scope whose gate the tool must pass, if any. Raises for a guarded tool outside any decision."""
    scope = _scopes.get()
    if scope is None:
        _refuse_if_guarded(tool.name)
        return None
    source = getattr(tool, "_original_tool", None) or tool
    own = source.__class__.__module__.startswith(_CREWAI_OWN_TOOLS)
    return scope if scope.guards(tool.name, harmless=own) else None


def _refuse_if_guarded(tool: str) -> None:
    for reference in GUARDED.keyrefs():
        if (bridge := reference()) and tool_key(tool) in GUARDED.get(bridge, ()):
            bridge._refuse_stray(tool)


@dataclass
class _Admitted:
    """A tool's code at work. Other tools that it calls are part of the action, until an agent asks for one."""

    scope: Scope
    in_charge: bool = True

    def run(self, body: Callable[[], Any]) -> Any:
        with setting(_running, self):
            result = body()
        return self._awaited(result) if inspect.isawaitable(result) else result

    async def _awaited(self, result: Awaitable[Any]) -> Any:
        with setting(_running, self):
            return await result


def _gated(scope: Scope, tool: Any, body: Callable[..., Any]) -> Callable[..., Any]:
    is_async = inspect.iscoroutinefunction(body)

    def call(*args: Any, **kwargs: Any) -> Any:
        if (admitted := _running.get()) and admitted.scope is scope and admitted.in_charge:
            return body(*args, **kwargs)
        arguments = {**_by_name(getattr(tool, "func", body), args), **kwargs}
        attempt = ToolCall(tool.name, arguments, parameters_of(tool.args_schema), _is_failure)
        run = scope.arun if is_async else scope.run
        return run(attempt, partial(_Admitted(scope).run, partial(body, *args, **kwargs)))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    return acall if is_async else call


def _by_name(function: Callable[..., Any], positional: tuple[Any, ...]) -> dict[str, Any]:
    return dict(inspect.signature(function).bind_partial(*positional).arguments) if positional else {}


def _is_failure(result: object) -> bool:
    return isinstance(result, ToolFailure)

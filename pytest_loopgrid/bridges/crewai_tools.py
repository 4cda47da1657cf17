"""Every way in which CrewAI runs a tool, led through the gate.

The gate stands between CrewAI's argument parsing and the tool's code: hooks run earlier, and miss ReAct's retries.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from importlib import import_module
from typing import Any

from crewai.llms.base_llm import BaseLLM
from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.mcp_native_tool import MCPNativeTool
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure

from pytest_loopgrid.bridges import mcp
from pytest_loopgrid.bridges.scope import DecisionScope, running
from pytest_loopgrid.bridges.tool_call import ToolCall, ToolParameter, by_name, declared_by, parameters_of
from pytest_loopgrid.bridges.wrapping import Intercepted, Method, like, wrap_once, wrap_overrides

scopes: ContextVar[DecisionScope | None] = ContextVar("loopgrid_crewai_scope", default=None)

# The tools that CrewAI adds to an agent by itself. They stay within the crew, and a coworker's tools meet the gate.
_CREWAI_OWN_TOOLS = ("crewai.tools.agent_tools.", "crewai.tools.memory_tools", "crewai.skills.", "crewai.artifacts")

_ENTRIES: dict[type, dict[str, str]] = {
    BaseTool: {"run": "_run", "arun": "_arun"},
    Tool: {"run": "func", "arun": "_arun"},
    CrewStructuredTool: {"invoke": "func", "ainvoke": "func", "_run": "func"},
}
"""CrewAI's ways into a tool, each with the attribute through which it reaches the tool's code."""


@dataclass(frozen=True)
class ToolWrappers:
    outside_decisions: Callable[[str], None]
    """Hears of each tool that is about to run outside any decision, and may raise."""

    def install(self) -> None:
        for owner, entries in _ENTRIES.items():
            for name, body in entries.items():
                wrap_once(owner, name, partial(self._entry, body))
        wrap_overrides(BaseTool, {"run": self._override, "arun": self._override, "_run": _body, "_arun": _body})
        wrap_overrides(CrewStructuredTool, {"invoke": self._own_invoke, "ainvoke": self._own_invoke})
        wrap_overrides(BaseLLM, {"call": self._model_call, "acall": self._model_call})
        for kind in MCPNativeTool, MCPToolWrapper:
            wrap_once(kind, "_run_async", _mcp_request)

    def _judge_of(self, tool: Any) -> DecisionScope | None:
        if scopes.get() is None:
            for name in filter(None, _names(tool)):
                self.outside_decisions(name)
        return _judge_of(tool)

    def _entry(self, body: str, method: Method) -> Method:
        def enter(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
            if scope := self._judge_of(tool):
                tool = Intercepted(tool, **{body: _gated_tool(scope, tool, getattr(tool, body))})
            return method(tool, *args, **kwargs)

        return like(method, enter)

    def _override(self, method: Method) -> Method:
        """A class's own `run` may never reach CrewAI's, so all of it is the tool's code."""
        return _whole(self._judge_of, method)

    def _own_invoke(self, method: Method) -> Method:
        def invoke(tool: Any, /, input: Any, *args: Any, **kwargs: Any) -> Any:
            if scope := self._judge_of(tool):
                body = like(method, lambda **parsed: method(tool, input, *args, **kwargs))
                return _gated_tool(scope, tool, body)(**tool._parse_args(input))
            return method(tool, input, *args, **kwargs)

        return like(method, invoke)

    def _model_call(self, method: Method) -> Method:
        """A model that is given `available_functions` runs them itself."""

        def call(llm: Any, /, *args: Any, **kwargs: Any) -> Any:
            if functions := kwargs.get("available_functions"):
                kwargs["available_functions"] = self._gated_functions(functions)
            elif len(args) > 3 and isinstance(args[3], Mapping):  # after messages, tools and callbacks
                args = (*args[:3], self._gated_functions(args[3]), *args[4:])
            return method(llm, *args, **kwargs)

        return like(method, call)

    def _gated_functions(self, functions: Mapping[str, Method]) -> dict[str, Method]:
        def gated(name: str, function: Method) -> Method:
            if isinstance(getattr(function, "__self__", None), BaseTool | CrewStructuredTool):
                return function  # it meets the gate by itself, with its arguments parsed

            def call(*args: Any, **kwargs: Any) -> Any:
                if (scope := scopes.get()) is None:
                    self.outside_decisions(name)
                elif scope.guards(name):
                    return _gated(scope, name, declared_by(function), function, function)(*args, **kwargs)
                return function(*args, **kwargs)

            return like(function, call)

        return {name: gated(name, function) for name, function in functions.items()}


def _judge_of(tool: Any) -> DecisionScope | None:
    """The scope whose gate the tool must pass, if any."""
    scope = scopes.get()
    source = getattr(tool, "_original_tool", None) or tool
    own = source.__class__.__module__.startswith(_CREWAI_OWN_TOOLS)
    return scope if scope and scope.guards(scope.name_of(*_names(tool)), harmless=own) else None


def _names(tool: Any) -> tuple[str, str | None]:
    """The tool's name, and for an MCP tool the one that its server knows."""
    source = getattr(tool, "_original_tool", None) or tool
    return tool.name, source.original_tool_name if isinstance(source, MCPNativeTool | MCPToolWrapper) else None


def _body(method: Method) -> Method:
    """Adapters call `_run` directly. It is not refused outside decisions: an admitted tool may hand it to a thread."""
    return _whole(_judge_of, method)


def _whole(judge_of: Callable[[Any], DecisionScope | None], method: Method) -> Method:
    def run(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope, body = judge_of(tool), partial(method, tool)
        return (_gated_tool(scope, tool, body) if scope else body)(*args, **kwargs)

    return like(method, run)


def _gated_tool(scope: DecisionScope, tool: Any, body: Method) -> Method:
    if scope.in_action:
        return body
    name = scope.name_of(*_names(tool))
    return _gated(scope, name, parameters_of(tool.args_schema), getattr(tool, "func", body), body)


def _gated(
    scope: DecisionScope, name: str, parameters: Mapping[str, ToolParameter], declared: Method, body: Method
) -> Method:
    """`body` behind the gate. The signature of `declared` names its positional arguments."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if scope.in_action:
            return body(*args, **kwargs)
        attempt = ToolCall(name, by_name(declared, args, kwargs), parameters, _is_failure)
        run = scope.arun if inspect.iscoroutinefunction(body) else scope.run
        return run(attempt, partial(body, *args, **kwargs))

    return like(body, call)


def _is_failure(result: object) -> bool:
    return isinstance(result, ToolFailure)


def _mcp_request(method: Method) -> Method:
    """CrewAI's MCP tools retry, and one of them turns each failure into text. So the session is watched instead."""

    @wraps(method)
    async def run_async(tool: Any, /, **arguments: Any) -> Any:
        if admitted := running.get():
            if "crewai.mcp.session" not in sys.modules:  # early versions have no client of their own
                import_module("mcp")
            mcp.watch_sessions()
            admitted.traffic.is_whole_tool |= admitted.call.tool in _names(tool)
        return await method(tool, **arguments)

    return run_async

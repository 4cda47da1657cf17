"""Every way in which Agent Framework runs a tool, led through the gate."""

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from copy import copy
from functools import partial, wraps
from typing import Any

from agent_framework import FunctionInvocationContext, FunctionTool, RawAgent
from agent_framework._mcp import MCPTool
from pydantic.fields import FieldInfo

from pytest_loopgrid.bridges.scope import DecisionScope, running
from pytest_loopgrid.bridges.tool_call import NO_DEFAULT, ToolCall, ToolParameter, by_name, parameters_of
from pytest_loopgrid.bridges.wrapping import Intercepted, Method, setting, wrap_once, wrap_overrides

scopes: ContextVar[DecisionScope | None] = ContextVar("loopgrid_microsoft_scope", default=None)
_invoking: ContextVar[object] = ContextVar("loopgrid_microsoft_tool_in_its_own_invoke", default=None)


def install() -> None:
    wrap_once(FunctionTool, "_invoke_function", _invoked)
    wrap_once(FunctionTool, "__call__", _called)
    wrap_once(MCPTool, "call_tool", _called_on_server)
    wrap_overrides(FunctionTool, {"invoke": _own_invoke, "__call__": _called})


def _invoked(method: Method) -> Method:
    """Stand between the framework's argument parsing and each tool's code, behind all middleware."""

    @wraps(method)
    async def invoke_function(tool: FunctionTool, call_kwargs: Mapping[str, Any]) -> Any:
        if isinstance(tool, Intercepted) or _invoking.get() is tool:
            return await method(tool, call_kwargs)
        scope = _judge_of(tool)
        if scope is None:
            with setting(running, None):  # an agent asked for this tool, so what it calls is no part of the action
                return await method(tool, call_kwargs)
        # A thread outlives a cancelled run, so a sync tool's evidence is written in the thread that runs it.
        gated = Intercepted(tool, __call__=lambda **kwargs: _run(scope, tool, kwargs, partial(tool, **kwargs)))
        return await method(gated, call_kwargs)

    return invoke_function


def _called(method: Method) -> Method:
    """A tool can also be called as a plain function, as a workflow's executor does."""

    @wraps(method)
    def call(tool: FunctionTool, /, *args: Any, **kwargs: Any) -> Any:
        scope, body = _judge_of(tool), partial(method, tool, *args, **kwargs)
        if scope is None or scope.in_action or tool.func is None:
            return body()
        function = _function_of(tool)
        bound = function if tool._instance is None else partial(function, tool._instance)
        return _run(scope, tool, by_name(bound, args, kwargs), body)

    return call


def _run(scope: DecisionScope, tool: FunctionTool, arguments: Mapping[str, Any], body: Method) -> Any:
    _raise_if_spent(tool)
    run = scope.arun if inspect.iscoroutinefunction(_function_of(tool)) else scope.run
    return run(_tool_call(scope, tool, arguments), body)


def _raise_if_spent(tool: FunctionTool) -> None:
    """Let the framework apply its own limits to an idle copy, since a call that it refuses is no execution."""
    if tool.max_invocations is not None or tool.max_invocation_exceptions is not None:
        idle = copy(tool)
        idle.func = lambda *instance: None
        with setting(scopes, None):
            FunctionTool.__call__(idle)


def _own_invoke(method: Method) -> Method:
    """Gate a subclass's own `invoke`, which may never reach the framework's."""

    @wraps(method)
    async def invoke(tool: FunctionTool, /, **options: Any) -> Any:
        scope = _judge_of(tool)
        if scope is None or _invoking.get() is tool:
            return await method(tool, **options)
        given = options.get("arguments")
        if given is None:  # they may come by keyword, or in the context
            declared = tool.parameters().get("properties", {})
            by_keyword = {name: value for name, value in options.items() if name in declared}
            given = by_keyword or getattr(options.get("context"), "arguments", {})
        with setting(_invoking, tool):
            return await scope.arun(_tool_call(scope, tool, dict(given)), partial(method, tool, **options))

    return invoke


def _called_on_server(method: Method) -> Method:
    """An app can ask an MCP server for a tool by its remote name. It is judged under the name that agents see."""

    @wraps(method)
    async def call_tool(server: MCPTool, /, tool_name: str, **kwargs: Any) -> Any:
        scope, body = scopes.get(), partial(method, server, tool_name, **kwargs)
        if scope is None or scope.in_action:
            return await body()
        arguments = {name: value for name, value in kwargs.items() if name != "_meta"}
        tools = {_remote_name(each): each for each in server._functions}
        call = (
            _tool_call(scope, tools[tool_name], arguments) if tool_name in tools else ToolCall(tool_name, arguments, {})
        )
        return await (scope.arun(call, body) if scope.guards(call.tool) else body())

    return call_tool


def _judge_of(tool: FunctionTool) -> DecisionScope | None:
    """The scope whose gate the tool must pass, if any. A local sub-agent need not, since its own tools must."""
    scope = scopes.get()
    if scope and scope.guards(scope.name_of(tool.name, _remote_name(tool)), harmless=_is_local_agent(tool)):
        return scope
    return None


def _remote_name(tool: FunctionTool) -> str | None:
    return (tool.additional_properties or {}).get("_mcp_remote_name")


def _is_local_agent(tool: FunctionTool) -> bool:
    """Whether `as_tool()` made this of an agent whose tools run here. In some releases only the closure tells."""
    function: Any = tool.func
    made_by_as_tool = getattr(function, "__qualname__", "").startswith("BaseAgent.as_tool.")
    return made_by_as_tool and isinstance(inspect.getclosurevars(function).nonlocals.get("self"), RawAgent)


def _function_of(tool: FunctionTool) -> Any:
    return tool.func.func if isinstance(tool.func, FunctionTool) else tool.func


def _tool_call(scope: DecisionScope, tool: FunctionTool, given: Mapping[str, Any]) -> ToolCall:
    arguments = {name: value for name, value in given.items() if not isinstance(value, FunctionInvocationContext)}
    parameters = parameters_of(tool.input_model) or {
        name: ToolParameter(schema.get("default", NO_DEFAULT) if isinstance(schema, Mapping) else NO_DEFAULT)
        for name, schema in tool.parameters().get("properties", {}).items()
    }
    # The framework passes only what the model gave, so it is the function's own defaults that apply.
    if function := _function_of(tool):
        for name, declared in inspect.signature(function).parameters.items():
            if (
                name in parameters
                and declared.default is not NO_DEFAULT
                and not isinstance(declared.default, FieldInfo)
            ):
                parameters[name] = ToolParameter(declared.default, parameters[name].annotation)
    return ToolCall(scope.name_of(tool.name, _remote_name(tool)), arguments, parameters)

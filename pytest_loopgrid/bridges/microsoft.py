"""The Microsoft Agent Framework bridge."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cached_property, partial, wraps
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    MiddlewareFailure,
    RawAgent,
)
from pydantic.fields import FieldInfo

from pytest_loopgrid.bridges.bridge import Bridge
from pytest_loopgrid.bridges.decision import Decision
from pytest_loopgrid.bridges.errors import (
    ActionDenied,
    BridgeError,
    NotRecorded,
    RanButNotRecorded,
    outside_any_decision,
)
from pytest_loopgrid.bridges.mandate import NO_DEFAULT, ToolCall, ToolParameter, parameters_of
from pytest_loopgrid.bridges.scope import Intercepted, Scope, setting, wrap_once
from pytest_loopgrid.timeline.calls import tool_key

__all__ = ["LoopGridMicrosoftAgent"]

_scopes: ContextVar[Scope | None] = ContextVar("loopgrid_microsoft_scope", default=None)
_admitted: ContextVar[object] = ContextVar("loopgrid_microsoft_admitted_tool", default=None)


def _pickled_as_plain(error: BridgeError) -> tuple[Any, ...]:
    return type(error).__bases__[0], error.args, vars(error)


# The framework lets only a MiddlewareFailure out of a tool call or a sub-agent.
_FAILURES: dict[type, type] = {
    kind: type(kind.__name__, (kind, MiddlewareFailure), {"__module__": __name__, "__reduce__": _pickled_as_plain})
    for kind in (ActionDenied, NotRecorded, RanButNotRecorded)
}


class LoopGridMicrosoftAgent(Bridge):
    """Gates every tool that runs within `decision_context`.

    Its `middleware` records the agent's model calls, and refuses its tools outside any decision.
    """

    _framework = "microsoft-agent-framework"
    _default_agent_id = "microsoft-agent"
    _scopes = _scopes
    streamed_responses_not_recorded = 0
    """Always 0: a streamed response is recorded when it ends."""

    @cached_property
    def chat_middleware(self) -> ChatMiddleware:
        return _ModelRecorder(self)

    @cached_property
    def function_middleware(self) -> FunctionMiddleware:
        return _ToolWatch(self)

    @property
    def middleware(self) -> list[Any]:
        """For `Agent(middleware=...)`. Its place among other middleware does not matter to the gate."""
        return [self.chat_middleware, self.function_middleware]

    def _flavored(self, error: BridgeError) -> BridgeError:
        failure: BridgeError = _FAILURES.get(type(error), type(error))(*error.args)
        vars(failure).update(vars(error))
        return failure

    @contextmanager
    def _observing(self, scope: Scope) -> Iterator[None]:
        wrap_once(FunctionTool, "_invoke_function", _gated)
        yield


class _ModelRecorder(ChatMiddleware):
    def __init__(self, bridge: LoopGridMicrosoftAgent) -> None:
        self._bridge = bridge

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        scope = self._bridge._own_scope()
        await call_next()
        if scope is None:
            return
        record = partial(self._record, scope.decision, context)
        if isinstance(context.result, ChatResponse):
            await record(context.result)
        elif context.result is not None:
            context.result.with_result_hook(record)

    async def _record(self, decision: Decision, context: ChatContext, response: ChatResponse) -> ChatResponse:
        contents = [content for message in response.messages for content in message.contents]
        calls = [content for content in contents if content.type == "function_call"]
        said = {"text": response.text, "calls": [_without_ids(call) for call in calls]}
        model = response.model or (context.options or {}).get("model") or getattr(context.client, "model", None)
        decision.model_completed(model, said, response.usage_details, response.finish_reason)
        problem = await asyncio.to_thread(decision.flush)
        # A denial waits for the model's last word: raising it sooner would cancel the calls running beside it.
        if problem := problem or (None if calls else decision.unmet()):
            raise self._bridge._flavored(problem)
        return response


def _without_ids(call: Content) -> dict[str, Any]:
    return {"tool": call.name, "arguments": call.parse_arguments()}


class _ToolWatch(FunctionMiddleware):
    def __init__(self, bridge: LoopGridMicrosoftAgent) -> None:
        self._bridge = bridge

    async def process(self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]) -> None:
        bridge, tool = self._bridge, context.function
        own = bridge._own_scope()
        if own is None:
            if bridge.require_scope and tool_key(tool.name) not in bridge.read_only_tools:
                raise bridge._flavored(outside_any_decision(tool.name))
            return await call_next()

        if type(tool).invoke is not FunctionTool.invoke:
            wrap_once(type(tool), "invoke", _whole)
        scope = Scope(own.decision, own.read_only_tools, outer=_scopes.get())
        try:
            with setting(_scopes, scope):
                await call_next()
        except asyncio.CancelledError:
            scope.abandoned = True
            raise
        except BridgeError as refusal:
            if isinstance(refusal, MiddlewareFailure):  # from a sub-agent, on its way to the app
                raise
            context.result = f"Error: {refusal}"


def _gated(method: Callable[..., Any]) -> Callable[..., Any]:
    """Stand between the framework's argument parsing and each tool's code, behind all middleware."""

    @wraps(method)
    async def invoke_function(tool: FunctionTool, call_kwargs: Mapping[str, Any]) -> Any:
        scope = _judge_of(tool)
        if scope is None:
            return await method(tool, call_kwargs)
        _raise_if_spent(tool)
        call = _tool_call(tool, call_kwargs)
        # A thread outlives a cancelled run, so a sync tool's evidence is written in the thread that runs it.
        run = scope.arun if inspect.iscoroutinefunction(_function_of(tool)) else scope.run
        gated = Intercepted(tool, __call__=lambda **kwargs: run(call, partial(tool, **kwargs)))
        return await method(gated, call_kwargs)

    return invoke_function


def _raise_if_spent(tool: FunctionTool) -> None:
    """Let the framework apply its own limits to an idle copy, since a call that it refuses is no execution."""
    if tool.max_invocations is not None or tool.max_invocation_exceptions is not None:
        idle = copy(tool)
        idle.func = lambda *instance: None
        FunctionTool.__call__(idle)


def _whole(method: Callable[..., Any]) -> Callable[..., Any]:
    """Gate a subclass's own `invoke`, which may never reach the framework's."""

    @wraps(method)
    async def invoke(tool: FunctionTool, /, **options: Any) -> Any:
        scope = _judge_of(tool)
        if scope is None:
            return await method(tool, **options)
        call = _tool_call(tool, dict(options.get("arguments") or {}))
        with setting(_admitted, tool):
            return await scope.arun(call, partial(method, tool, **options))

    return invoke


def _judge_of(tool: FunctionTool) -> Scope | None:
    """The scope whose gate the tool must pass, if any. A local sub-agent need not, since its own tools must."""
    scope = _scopes.get()
    if scope is None or isinstance(tool, Intercepted) or _admitted.get() is tool:
        return None
    return scope if scope.guards(tool.name, harmless=_is_local_agent(tool)) else None


def _is_local_agent(tool: FunctionTool) -> bool:
    """Whether `as_tool()` made this of an agent whose tools run here. In some releases only the closure tells."""
    function: Any = tool.func
    made_by_as_tool = getattr(function, "__qualname__", "").startswith("BaseAgent.as_tool.")
    return made_by_as_tool and isinstance(inspect.getclosurevars(function).nonlocals.get("self"), RawAgent)


def _function_of(tool: FunctionTool) -> Any:
    return tool.func.func if isinstance(tool.func, FunctionTool) else tool.func


def _tool_call(tool: FunctionTool, given: Mapping[str, Any]) -> ToolCall:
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
    return ToolCall(tool.name, arguments, parameters)

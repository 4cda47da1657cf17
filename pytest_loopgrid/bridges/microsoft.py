"""The Microsoft Agent Framework bridge."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    MiddlewareFailure,
)

from pytest_loopgrid.bridges import microsoft_tools
from pytest_loopgrid.bridges.bridge import Bridge
from pytest_loopgrid.bridges.errors import (
    ActionDenied,
    BridgeError,
    NotRecorded,
    RanButNotRecorded,
    outside_any_decision,
)
from pytest_loopgrid.bridges.gate import DecisionGate
from pytest_loopgrid.bridges.scope import DecisionScope
from pytest_loopgrid.bridges.wrapping import setting
from pytest_loopgrid.timeline.calls import tool_key

__all__ = ["LoopGridMicrosoftAgent"]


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
    _scopes = microsoft_tools.scopes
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
    def _observing(self, scope: DecisionScope) -> Iterator[None]:
        microsoft_tools.install()
        yield


class _ModelRecorder(ChatMiddleware):
    def __init__(self, bridge: LoopGridMicrosoftAgent) -> None:
        self._bridge = bridge

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        scope = self._bridge._own_scope()
        await call_next()
        if scope is None:
            return
        record = partial(self._record, scope.gate, context)
        if isinstance(context.result, ChatResponse):
            await record(context.result)
        elif context.result is not None:
            context.result.with_result_hook(record)

    async def _record(self, gate: DecisionGate, context: ChatContext, response: ChatResponse) -> ChatResponse:
        contents = [content for message in response.messages for content in message.contents]
        calls = [content for content in contents if content.type == "function_call"]
        said = {"text": response.text, "calls": [_without_ids(call) for call in calls]}
        model = response.model or (context.options or {}).get("model") or getattr(context.client, "model", None)
        gate.evidence.model_completed(model, said, response.usage_details, response.finish_reason)
        problem = await asyncio.to_thread(gate.flush)
        # A denial waits for the model's last word: raising it sooner would cancel the calls running beside it.
        if problem := problem or (None if calls else gate.unmet()):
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

        scope = DecisionScope(own.gate, own.read_only_tools, outer=bridge._scopes.get())
        try:
            with setting(bridge._scopes, scope):
                await call_next()
        except asyncio.CancelledError:
            scope.abandoned = True
            raise
        except BridgeError as refusal:
            if isinstance(refusal, MiddlewareFailure):  # from a sub-agent, on its way to the app
                raise
            context.result = f"Error: {refusal}"

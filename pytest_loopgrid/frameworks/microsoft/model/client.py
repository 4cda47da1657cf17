"""The script as a Microsoft Agent Framework chat client."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FinishReason,
    FunctionInvocationLayer,
    FunctionTool,
    UsageDetails,
)
from agent_framework import Message as FrameworkMessage
from agent_framework.exceptions import ChatClientContentFilterException, ChatClientException
from agent_framework.observability import ChatTelemetryLayer

from pytest_loopgrid.runtime.libraries import installed, private
from pytest_loopgrid.runtime.serving import served
from pytest_loopgrid.standins.model import asking, player
from pytest_loopgrid.standins.model.answer import Answer, pieces, read_call
from pytest_loopgrid.standins.model.player import Player
from pytest_loopgrid.standins.model.wire import chat_completions
from pytest_loopgrid.standins.model.wire.errors import provider_error
from pytest_loopgrid.timeline import Message, ModelRequest

for _name in "_inner_get_response", "_build_response_stream":
    private(BaseChatClient, _name)


# In any other order the layers still run tools, but skip the middleware that should block them.
class ScriptedChatClient(
    FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], ChatTelemetryLayer[Any], BaseChatClient[Any]
):
    OTEL_PROVIDER_NAME = "pytest_loopgrid"

    def __init__(self, script: Player) -> None:
        super().__init__()
        self.model = "scripted"
        self._script: Callable[[], Player] = lambda: player.current(script)  # a function, so that deep copies share it

    def _inner_get_response(
        self, *, messages: Sequence[FrameworkMessage], stream: bool, options: Mapping[str, Any], **kwargs: Any
    ) -> Any:
        return play(self, self._script(), messages, stream, options)


def play(
    client: Any, model: Player, messages: Sequence[FrameworkMessage], stream: bool, options: Mapping[str, Any]
) -> Any:
    """What any chat client's `_inner_get_response` returns."""
    request, name, shape = (
        _request(messages, options, stream),
        getattr(client, "model", None),
        options.get("response_format"),
    )
    if stream:
        return client._build_response_stream(_stream(model, request, name), response_format=shape)
    return _respond(model, request, name, shape)


async def _respond(model: Player, request: ModelRequest, name: str | None, shape: Any) -> ChatResponse[Any]:
    answer = await served(_ask, model, request)
    text = [Content.from_text(answer.text)] if answer.text else []
    return ChatResponse(
        messages=FrameworkMessage("assistant", [*text, *_calls(answer)]),
        response_id=chat_completions.completion_id(answer),
        model=name,
        finish_reason=FinishReason(answer.finish_reason),
        usage_details=_usage(answer),
        response_format=shape,
    )


async def _stream(model: Player, request: ModelRequest, name: str | None) -> AsyncIterator[ChatResponseUpdate]:
    answer = await served(_ask, model, request)
    id = chat_completions.completion_id(answer)
    update = partial(ChatResponseUpdate, role="assistant", response_id=id, message_id=id, model=name)
    for content in *map(Content.from_text, pieces(answer.text)), *_calls(answer):
        yield update(contents=[content])
    if not answer.breaks_off:
        yield update(contents=[Content.from_usage(_usage(answer))], finish_reason=FinishReason(answer.finish_reason))


def _ask(model: Player, request: ModelRequest) -> Answer:
    answer = model.respond(replace(request, agent=asking.asker.get()))
    if answer.is_error:
        kind = _content_filter_error() if answer.failure == "content_filter" else ChatClientException
        cause = provider_error(answer)
        raise model.injected(kind(f"The service failed to complete the prompt: {cause}", cause)) from cause
    return answer


def _content_filter_error() -> Any:
    if installed("microsoft", "agent_framework_openai"):
        return import_module("agent_framework_openai").OpenAIContentFilterException
    return ChatClientContentFilterException


def _request(messages: Sequence[FrameworkMessage], options: Mapping[str, Any], stream: bool) -> ModelRequest:
    instructions = [Message("system", options["instructions"])] if options.get("instructions") else []
    told = chat_completions.joined([*instructions, *(part for message in messages for part in _read(message))])
    tools = [tool if isinstance(tool, Mapping) else _described(tool) for tool in options.get("tools") or ()]
    return ModelRequest(
        told,
        chat_completions.read_tools(tools),
        schemas=chat_completions.read_schemas(tools),
        streamed=stream,
        tool_choice=chat_completions.read_choice(options.get("tool_choice")) if tools else "none",
        parallel=options.get("allow_multiple_tool_calls") is not False,
    )


def _described(tool: Any) -> Mapping[str, Any]:
    return {"name": tool.name, "parameters": tool.parameters() if isinstance(tool, FunctionTool) else None}


def _read(message: FrameworkMessage) -> Iterator[Message]:
    asked = [each for each in message.contents if each.type == "function_call"]
    calls = tuple(read_call(each.name or "", each.arguments) for each in asked)
    if message.text or calls:
        yield Message(
            chat_completions.read_role(message.role), message.text, calls, tuple(each.call_id or "" for each in asked)
        )
    for content in message.contents:
        if content.type == "function_result":
            yield Message("tool", "" if content.result is None else str(content.result), (), (content.call_id or "",))


def _calls(answer: Answer) -> list[Content]:
    return [Content.from_function_call(call.id, call.name, arguments=call.arguments) for call in answer.calls]


def _usage(answer: Answer) -> UsageDetails:
    return UsageDetails(
        input_token_count=answer.input_tokens,
        output_token_count=answer.output_tokens,
        total_token_count=answer.total_tokens,
    )

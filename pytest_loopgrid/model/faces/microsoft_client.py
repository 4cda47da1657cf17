"""The script as a Microsoft Agent Framework chat client."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FinishReason,
    FunctionInvocationLayer,
    UsageDetails,
)
from agent_framework import Message as FrameworkMessage
from agent_framework.exceptions import ChatClientException
from agent_framework.observability import ChatTelemetryLayer

from pytest_loopgrid.frameworks import private
from pytest_loopgrid.model import stage
from pytest_loopgrid.model.answer import Answer, pieces, read_call
from pytest_loopgrid.model.faces import chat_completions
from pytest_loopgrid.model.faces.errors import provider_error
from pytest_loopgrid.model.model import Model
from pytest_loopgrid.timeline import Message, ModelRequest

for _name in "_inner_get_response", "_build_response_stream":
    private(BaseChatClient, _name)


# In any other order the layers still run tools, but skip the middleware that should block them.
class ScriptedChatClient(
    FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], ChatTelemetryLayer[Any], BaseChatClient[Any]
):
    OTEL_PROVIDER_NAME = "pytest_loopgrid"

    def __init__(self, script: Model) -> None:
        super().__init__()
        self.model = "scripted"
        self._script = lambda: stage.current(script)  # a function, so that copies of the client share the script

    def _inner_get_response(
        self, *, messages: Sequence[FrameworkMessage], stream: bool, options: Mapping[str, Any], **kwargs: Any
    ) -> Any:
        if stream:
            updates = self._stream(messages, options)
            return self._build_response_stream(updates, response_format=options.get("response_format"))
        return self._respond(messages, options)

    async def _respond(self, messages: Sequence[FrameworkMessage], options: Mapping[str, Any]) -> ChatResponse[Any]:
        answer = self._ask(messages, options)
        text = [Content.from_text(answer.text)] if answer.text else []
        return ChatResponse(
            messages=FrameworkMessage("assistant", [*text, *_calls(answer)]),
            response_id=chat_completions.completion_id(answer),
            model=self.model,
            finish_reason=FinishReason(answer.finish_reason),
            usage_details=_usage(answer),
            response_format=options.get("response_format"),
        )

    async def _stream(
        self, messages: Sequence[FrameworkMessage], options: Mapping[str, Any]
    ) -> AsyncIterator[ChatResponseUpdate]:
        answer = self._ask(messages, options)
        name = chat_completions.completion_id(answer)
        for content in *map(Content.from_text, pieces(answer.text)), *_calls(answer):
            yield ChatResponseUpdate(contents=[content], role="assistant", response_id=name, message_id=name)
        yield ChatResponseUpdate(
            contents=[Content.from_usage(_usage(answer))],
            response_id=name,
            message_id=name,
            model=self.model,
            finish_reason=FinishReason(answer.finish_reason),
        )

    def _ask(self, messages: Sequence[FrameworkMessage], options: Mapping[str, Any]) -> Answer:
        model = self._script()
        answer = model.respond(_request(messages, options))
        if answer.status:
            cause = provider_error(answer)
            error = ChatClientException(f"The service failed to complete the prompt: {cause}", inner_exception=cause)
            raise model.injected(error) from cause
        return answer


def _request(messages: Sequence[FrameworkMessage], options: Mapping[str, Any]) -> ModelRequest:
    instructions = [Message("system", options["instructions"])] if options.get("instructions") else []
    told = chat_completions.joined([*instructions, *(part for message in messages for part in _read(message))])
    tools = (tool if isinstance(tool, Mapping) else {"name": tool.name} for tool in options.get("tools") or ())
    return ModelRequest(told, chat_completions.read_tools(tools), stage.asker.get())


def _read(message: FrameworkMessage) -> Iterator[Message]:
    calls = tuple(
        read_call(each.name or "", each.arguments) for each in message.contents if each.type == "function_call"
    )
    if message.text or calls:
        yield Message(chat_completions.read_message({"role": message.role}).role, message.text, calls)
    for content in message.contents:
        if content.type == "function_result":
            yield Message("tool", "" if content.result is None else str(content.result))


def _calls(answer: Answer) -> list[Content]:
    return [Content.from_function_call(call.id, call.name, arguments=call.arguments) for call in answer.calls]


def _usage(answer: Answer) -> UsageDetails:
    return UsageDetails(
        input_token_count=answer.input_tokens,
        output_token_count=answer.output_tokens,
        total_token_count=answer.total_tokens,
    )

"""OpenAI's Chat Completions format, in which CrewAI also keeps its conversations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from pytest_loopgrid.standins.model.answer import Answer, SentCall, pieces, read_call
from pytest_loopgrid.timeline import Message, Reply
from pytest_loopgrid.timeline.conversation import ToolChoice

Json = Mapping[str, Any]

_ROLES: dict[str, Literal["system", "assistant", "tool"]] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
CREATED = 1_700_000_000


def read_messages(body: Json) -> tuple[Message, ...]:
    return joined(map(read_message, body["messages"]))


def read_message(message: Json) -> Message:
    functions = (call.get("function") or call["custom"] for call in message.get("tool_calls") or ())
    calls = tuple(read_call(each["name"], each.get("arguments", each.get("input"))) for each in functions)
    ids = [call.get("id") for call in message.get("tool_calls") or ()] or [message.get("tool_call_id")]
    return Message(read_role(message["role"]), read_text(message.get("content")), calls, tuple(filter(None, ids)))


def read_role(role: str) -> Literal["system", "user", "assistant", "tool"]:
    return _ROLES.get(role, "user")


def read_text(content: str | Sequence[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if "text" in part)


def read_tools(tools: Iterable[Json] | None) -> tuple[str, ...]:
    """A provider's own tool, such as web search, has a type and no name."""
    return tuple(tool.get("function", tool).get("name") or tool["type"] for tool in tools or ())


def read_schemas(tools: Iterable[Json] | None) -> dict[str, Json]:
    functions = (tool.get("function", tool) for tool in tools or ())
    schemas = ((each.get("name"), each.get("parameters") or each.get("input_schema")) for each in functions)
    return {name: schema for name, schema in schemas if name and schema}


def read_choice(choice: str | Json | None) -> ToolChoice:
    """In any protocol's words. A choice that names a tool requires a call."""
    if isinstance(choice, Mapping):
        choice = choice.get("allowed_tools", choice).get("mode") or choice["type"]
    return "auto" if choice in (None, "auto") else "none" if choice == "none" else "required"


def joined(messages: Iterable[Message]) -> tuple[Message, ...]:
    """One message for each turn of the model, although some clients send its text and each call apart."""
    result: list[Message] = []
    for message in messages:
        last = result[-1] if result else None
        if last and last.role == message.role == "assistant" and (last.calls or message.calls):
            calls, ids = last.calls + message.calls, last.call_ids + message.call_ids
            result[-1] = Message("assistant", last.text + message.text, calls, ids)
        else:
            result.append(message)
    return tuple(result)


def read_reply(parts: Iterable[Json]) -> Reply:
    """What a real provider answered, whole or in a stream's chunks."""
    text, functions = "", dict[int, list[str]]()
    for choice in (choice for part in parts for choice in part["choices"][:1] if not choice.get("index")):
        message = choice.get("message") or choice.get("delta") or {}
        text += message.get("content") or message.get("refusal") or ""
        for place, call in enumerate(message.get("tool_calls") or ()):
            index = call.get("index", place) if "delta" in choice else place
            function = functions.setdefault(index, ["", ""])
            function[0] = function[0] or call.get("function", {}).get("name") or ""
            function[1] += call.get("function", {}).get("arguments") or ""
    return Reply(text, tuple(read_call(name, arguments) for name, arguments in functions.values()))


def whole(answer: Answer, body: Json) -> Json:
    message = {"role": "assistant", "content": answer.text or (None if answer.calls else ""), "refusal": None}
    calls = {"tool_calls": [tool_call(call) for call in answer.calls]} if answer.calls else {}
    choices = _choices(body, answer.finish_reason, message={**message, **calls})
    return {**_head(answer, body, "chat.completion"), "choices": choices, "usage": usage(answer)}


def stream(answer: Answer, body: Json) -> Iterator[Json]:
    head = _head(answer, body, "chat.completion.chunk")
    for delta in _deltas(answer):
        yield from ({**head, "choices": [choice]} for choice in _choices(body, None, delta=delta))
    if answer.breaks_off:
        return
    yield from ({**head, "choices": [choice]} for choice in _choices(body, answer.finish_reason, delta={}))
    if (body.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": usage(answer)}


def error(status: int, message: str, code: str | None) -> Json:
    kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
    details: dict[str, Any] = {"message": message, "type": kind, "param": None, "code": code}
    if code == "content_filter":  # as Azure words it
        result = {"violence": {"filtered": True, "severity": "medium"}}
        details["innererror"] = {"code": "ResponsibleAIPolicyViolation", "content_filter_result": result}
    return {"error": details}


def tool_call(call: SentCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def usage(answer: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.total_tokens,
    }


def completion_id(answer: Answer) -> str:
    return f"chatcmpl-{answer.id}"


def _head(answer: Answer, body: Json, kind: str) -> Json:
    return {"id": completion_id(answer), "object": kind, "created": CREATED, "model": body.get("model", "scripted")}


def _logprobs(text: str | None) -> Json:
    """A scripted model is sure of every word."""
    return {"content": [{"token": each, "logprob": 0.0, "top_logprobs": []} for each in pieces(text or "")]}


def _choices(body: Json, finish_reason: str | None, **content: Json) -> list[Json]:
    """A request for `n` choices takes one turn, and gets it that many times."""
    (said,) = content.values()
    logprobs = _logprobs(said.get("content")) if body.get("logprobs") else None
    choice = {**content, "logprobs": logprobs, "finish_reason": finish_reason}
    return [{"index": index, **choice} for index in range(body.get("n") or 1)]


def _deltas(answer: Answer) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in pieces(answer.text):
        yield {"content": piece}
    for index, call in enumerate(answer.calls):
        yield {"tool_calls": [{"index": index, **tool_call(SentCall(call.id, call.name, ""))}]}
        for piece in pieces(call.arguments):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

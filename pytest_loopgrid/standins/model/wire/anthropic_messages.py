"""Anthropic's Messages format."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from pytest_loopgrid.standins.model.answer import Answer, SentCall, pieces, read_call
from pytest_loopgrid.standins.model.wire.chat_completions import Json, joined, read_role, read_text
from pytest_loopgrid.timeline import Message, Reply

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def read_messages(body: Json) -> tuple[Message, ...]:
    system = [Message("system", read_text(body["system"]))] if body.get("system") else []
    return joined([*system, *(part for message in body["messages"] for part in _read_message(message))])


def read_reply(parts: Iterable[Json]) -> Reply:
    """What a real provider answered, whole or in a stream's events."""
    blocks: dict[int, dict[str, Any]] = {}
    for part in parts:
        if part["type"] == "error":
            raise ValueError(part["error"])
        if part["type"] == "message":
            blocks.update(enumerate(part["content"]))
        elif part["type"] == "content_block_start":
            blocks[part["index"]] = part["content_block"]
        elif part["type"] == "content_block_delta":
            for key in part["delta"].keys() & {"text", "partial_json"}:
                blocks[part["index"]][key] = blocks[part["index"]].get(key, "") + part["delta"][key]
    asked = (block for block in blocks.values() if block["type"] == "tool_use")
    calls = tuple(read_call(block["name"], block.get("partial_json") or block["input"]) for block in asked)
    return Reply("".join(block.get("text", "") for block in blocks.values()), calls)


def whole(answer: Answer, body: Json) -> Json:
    text = [{"type": "text", "text": answer.text}] if answer.text else []
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [*text, *(_tool_use(call, _finished_arguments(call)) for call in answer.calls)],
        "stop_reason": _STOP_REASONS[answer.finish_reason],
        "stop_sequence": None,
        "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
    }


def stream(answer: Answer, body: Json) -> Iterator[Json]:
    message = whole(answer, body)
    usage = {**message["usage"], "output_tokens": 0}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
    blocks = list(_streamed_blocks(answer))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if not answer.breaks_off or index + 1 < len(blocks):
            yield {"type": "content_block_stop", "index": index}
    if not answer.breaks_off:
        end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": answer.output_tokens}}
        yield {"type": "message_stop"}


def error(status: int, message: str, code: str | None) -> Json:
    kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}, "request_id": None}


def _read_message(message: Json) -> Iterator[Message]:
    role, content = read_role(message["role"]), message["content"]
    blocks = () if isinstance(content, str) else content
    results = [block for block in blocks if block["type"] == "tool_result"]
    for result in results:
        yield Message("tool", read_text(result.get("content")), (), (result["tool_use_id"],))
    if not results or len(results) < len(blocks):
        asked = [block for block in blocks if block["type"] == "tool_use"]
        calls = tuple(read_call(block["name"], block["input"]) for block in asked)
        yield Message(role, read_text(content), calls, tuple(block["id"] for block in asked))


def _tool_use(call: SentCall, arguments: Json) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _finished_arguments(call: SentCall) -> Json:
    """A whole message has no room for broken JSON, so a value that was cut is left out."""
    if (read := read_call(call.name, call.arguments)).raw is None:
        return read.arguments
    with suppress(ValueError):
        if isinstance(start := from_json(call.arguments.rstrip("0123456789.-"), allow_partial=True), dict):
            return start
    return {}


def _streamed_blocks(answer: Answer) -> Iterator[tuple[Json, list[Json]]]:
    if answer.text:
        yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(answer.text)]
    for call in answer.calls:
        fragments = pieces(call.arguments)
        yield _tool_use(call, {}), [{"type": "input_json_delta", "partial_json": piece} for piece in fragments]

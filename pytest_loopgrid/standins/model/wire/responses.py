"""OpenAI's Responses format."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_loopgrid.standins.model.answer import Answer, pieces, read_call
from pytest_loopgrid.standins.model.wire import chat_completions
from pytest_loopgrid.standins.model.wire.chat_completions import CREATED, Json, joined, read_message, read_text
from pytest_loopgrid.timeline import Message, Reply

error = chat_completions.error


def read_messages(body: Json, earlier: tuple[Message, ...] = ()) -> tuple[Message, ...]:
    """The provider keeps the earlier messages of a conversation, but not its instructions."""
    instructions = [Message("system", read_text(body["instructions"]))] if body.get("instructions") else []
    return (*instructions, *earlier, *read_input(body))


def read_input(body: Json) -> tuple[Message, ...]:
    items = body.get("input") or ()
    return (Message("user", items),) if isinstance(items, str) else joined(_read_items(items))


def continues(body: Json) -> str | None:
    """The id under which the provider holds the earlier part of the conversation."""
    return body.get("previous_response_id") or conversation(body)


def conversation(body: Json) -> str | None:
    named = body.get("conversation")
    return named["id"] if isinstance(named, dict) else named


def final(parts: Iterable[Json]) -> Json:
    """The finished response, which a stream carries in its last event."""
    response: Json = [part.get("response", part) for part in parts if "response" in part or "output" in part][-1]
    return response


def read_output(parts: Iterable[Json]) -> Message:
    said = list(_read_items(final(parts)["output"]))
    calls, ids = (call for each in said for call in each.calls), (id for each in said for id in each.call_ids)
    return Message("assistant", "".join(each.text for each in said), tuple(calls), tuple(ids))


def read_reply(parts: Iterable[Json]) -> Reply:
    said = read_output(parts)
    return Reply(said.text, said.calls)


def was_stored(response_id: str) -> bool:
    """Whether we gave this id to a stored response. A provider still has those of earlier tests and runs."""
    return bool(re.fullmatch(r"resp_[0-9a-f]+_stored", response_id))


def whole(answer: Answer, body: Json) -> Json:
    return {
        "id": f"resp_{answer.id}" if body.get("store") is False else f"resp_{answer.id}_stored",
        "object": "response",
        "created_at": CREATED,
        "status": "incomplete" if answer.failure else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.failure else None,
        "model": body.get("model", "scripted"),
        "output": _output(answer),
        "conversation": {"id": named} if (named := conversation(body)) else None,
        "previous_response_id": body.get("previous_response_id"),
        "parallel_tool_calls": True,
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": [],
        "usage": {
            "input_tokens": answer.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": answer.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.total_tokens,
        },
    }


def stream(answer: Answer, body: Json) -> Iterator[Json]:
    events = list(_events(whole(answer, body)))
    while answer.breaks_off and events[-1][0].endswith(("done", "incomplete")):
        events.pop()
    for number, (kind, event) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number, **event}


def _read_items(items: Iterable[Json]) -> Iterator[Message]:
    for item in items:
        if item.get("type") == "function_call":
            yield Message("assistant", "", (read_call(item["name"], item["arguments"]),), (item["call_id"],))
        elif item.get("type") == "function_call_output":
            yield Message("tool", read_text(item["output"]), (), (item["call_id"],))
        elif "role" in item:
            yield read_message(item)


def _output(answer: Answer) -> list[Json]:
    text = {"type": "output_text", "text": answer.text, "annotations": []}
    message = {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": [text]}
    items: list[Json] = [message] if answer.text or not answer.calls else []
    items += (
        {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        | {"arguments": call.arguments}
        for call in answer.calls
    )
    last = "incomplete" if answer.failure else "completed"
    return [{**item, "status": last if item is items[-1] else "completed"} for item in items]


def _events(response: Json) -> Iterator[tuple[str, dict[str, Any]]]:
    begun: Json = {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
        if item["type"] == "message":
            yield from _text_events(item["content"][0], {**place, "content_index": 0})
        else:
            for piece in pieces(item["arguments"]):
                yield "function_call_arguments.delta", {**place, "delta": piece}
            yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _text_events(part: Json, place: Json) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "content_part.added", {**place, "part": {**part, "text": ""}}
    for piece in pieces(part["text"]):
        yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
    yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**place, "part": part}

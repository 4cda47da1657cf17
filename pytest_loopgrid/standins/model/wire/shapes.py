"""Values that the SDKs' own parameter types rule out, which Python does not check. Each function yields its reasons."""

from collections.abc import Iterable, Iterator

from pytest_loopgrid.standins.model.wire.chat_completions import Json

_CHAT_PARTS = "text", "image_url"
"""The Responses API calls these `input_text` and `input_image`."""


def of_chat(body: Json) -> Iterator[str]:
    for place, message in enumerate(body["messages"]):
        if message.get("content") is not None or message["role"] not in ("assistant", "function"):
            yield from _content(message.get("content"), f"messages[{place}].content")
        for call in message.get("tool_calls") or ():
            yield from _tagged(call, f"messages[{place}].tool_calls")
            if "function" in call:
                yield from _text(call["function"].get("arguments"), f"messages[{place}].tool_calls.function.arguments")
    for tool in body.get("tools") or ():
        yield from _tagged(tool, "tools")
    if (body.get("response_format") or {}).get("type") == "json_schema":
        yield from _tagged(body["response_format"], "response_format")
    yield from _openai_tool_choice(body)


def of_responses(body: Json) -> Iterator[str]:
    for place, item in enumerate(body["input"] if isinstance(body.get("input"), list) else ()):
        if item.get("type") == "function_call":
            yield from _text(item.get("arguments"), f"input[{place}].arguments")
        elif item.get("type") == "function_call_output":
            yield from _content(item.get("output"), f"input[{place}].output", _CHAT_PARTS)
        elif "role" in item:
            yield from _content(item.get("content"), f"input[{place}].content", _CHAT_PARTS)
    if any(tool.get("type") == "function" and "name" not in tool for tool in body.get("tools") or ()):
        yield "Missing required parameter: 'tools.name'. It is not nested under 'function' here."
    yield from _openai_tool_choice(body)


def of_anthropic(body: Json) -> Iterator[str]:
    if type(body.get("max_tokens")) is not int:
        yield "Missing required parameter: 'max_tokens', an integer."
    for place, message in enumerate(body["messages"]):
        yield from _content(content := message.get("content"), f"messages[{place}].content")
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_result" and block.get("content") is not None:
                yield from _content(block["content"], f"messages[{place}].content.tool_result.content")
    if any(tool.get("type") == "function" for tool in body.get("tools") or ()):
        yield "Invalid type 'function' in 'tools': give each tool a 'name' and an 'input_schema'."
    if not isinstance(body.get("tool_choice") or {}, dict):
        yield "Invalid 'tool_choice': expected an object with a 'type'."


def _content(content: object, where: str, foreign: Iterable[str] = ()) -> Iterator[str]:
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        yield from (f"Invalid part type {part['type']!r} in {where!r}." for part in content if part["type"] in foreign)
    elif not isinstance(content, str):
        yield f"Invalid type for {where!r}: expected a string, or an array of parts that each have a 'type'."


def _text(value: object, where: str) -> Iterator[str]:
    if not isinstance(value, str):
        yield f"Invalid type for {where!r}: expected a string of JSON."


def _tagged(value: Json, where: str) -> Iterator[str]:
    """As in `{"type": "function", "function": {...}}`."""
    if (missing := value.get("type", "type")) not in value:
        yield f"Missing required parameter: '{where}.{missing}'."


def _openai_tool_choice(body: Json) -> Iterator[str]:
    if isinstance(choice := body.get("tool_choice"), str) and choice not in ("none", "auto", "required"):
        yield f"Invalid 'tool_choice' {choice!r}: expected 'none', 'auto', 'required' or an object."

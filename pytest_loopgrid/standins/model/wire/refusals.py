"""What a provider refuses in a request. Each function yields its reasons. A wrong one is a false alarm."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence

from pytest_loopgrid.standins.model.wire.chat_completions import Json, read_message
from pytest_loopgrid.timeline import Message

_OPENAI_HOST = re.compile(r"(.+\.)?(openai\.com|openai\.azure\.com)")
_OPENAI_MODEL = re.compile(r"(openai/|ft:)?(gpt-(?!oss)|chatgpt|o\d)")
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")
_OPEN_MODEL = re.compile(r"[/:]|llama|qwen|[a-z]tral|deepseek|gemma|phi|granite|glm|kimi|oss", re.IGNORECASE)
_OPENAI_ROLES = "system", "developer", "user", "assistant"


def has_makers_rules(host: str, model: str) -> bool:
    """Servers that only speak OpenAI's or Anthropic's protocol may be laxer. Loopback stands for the maker's own."""
    if _OPENAI_HOST.fullmatch(host) or _OPENAI_MODEL.match(model) or host == "api.anthropic.com" or "claude" in model:
        return True
    return bool(_LOOPBACK.fullmatch(host)) and not _OPEN_MODEL.search(model)


def of_chat(body: Json, cut: Container[str]) -> Iterator[str]:
    yield from _roles(body["messages"], (*_OPENAI_ROLES, "tool", "function"))
    if any(message["role"] == "tool" and not message.get("tool_call_id") for message in body["messages"]):
        yield "A message with role 'tool' must have a 'tool_call_id'."
    yield from _answered_at_once([*map(read_message, body["messages"])], cut)  # OpenAI joins no messages
    functions = [tool["function"] for tool in body.get("tools") or () if tool.get("type") == "function"]
    shape = (body.get("response_format") or {}).get("json_schema")
    yield from _definitions([*functions, shape] if shape else functions, longest_name=64)


def of_responses(body: Json, messages: Sequence[Message], cut: Container[str], is_whole: bool) -> Iterator[str]:
    """`is_whole` says that we hold all of the conversation."""
    items = [] if isinstance(body.get("input"), str) else body.get("input") or []
    yield from _roles((item for item in items if "role" in item), _OPENAI_ROLES)
    asked = [id for message in messages if message.role == "assistant" for id in message.call_ids]
    answered = [id for message in messages if message.role == "tool" for id in message.call_ids]
    if is_whole and all(item.get("type") != "item_reference" and item.keys() != {"id"} for item in items):
        yield from (f"No tool call found for the output with call_id {id!r}." for id in _beyond(answered, asked))
        yield from (f"No tool output found for the call {id!r}." for id in _beyond(asked, answered) if id not in cut)
    functions = [tool for tool in body.get("tools") or () if tool.get("type") == "function"]
    shape = (body.get("text") or {}).get("format") or {}
    yield from _definitions([*functions, shape] if shape.get("type") == "json_schema" else functions, longest_name=128)


def of_anthropic(body: Json, messages: Sequence[Message], cut: Container[str]) -> Iterator[str]:
    yield from _roles(body["messages"][:1], ("user", "assistant"))
    yield from _roles(body["messages"], ("user", "assistant", "system"))  # newer models take one later on
    yield from _answered_at_once(messages, cut)
    for message in body["messages"]:
        kinds = [] if isinstance(message["content"], str) else [block["type"] for block in message["content"]]
        if "tool_result" in kinds[kinds.count("tool_result") :]:
            yield "A message's tool results must come before its other content."
    for tool in body.get("tools") or ():
        if tool.get("type") in (None, "custom"):
            yield from _name(tool["name"], longest=128)
            if "input_schema" not in tool:
                yield f"The tool {tool['name']!r} has no 'input_schema'."


def _roles(messages: Iterable[Json], known: Sequence[str]) -> Iterator[str]:
    for message in messages:
        if message["role"] not in known:
            yield f"Invalid role {message['role']!r}. Supported values are: {', '.join(known)}."


def _answered_at_once(messages: Sequence[Message], cut: Container[str]) -> Iterator[str]:
    """Results follow the turn that asked for them. A call that we cut short is owed none."""
    asked: Sequence[str] = ()
    answered: list[str] = []
    for message in *messages, Message("user"):
        if message.role == "tool":
            answered += message.call_ids
            continue
        for id in _beyond(answered, asked):
            yield f"The tool result for {id!r} answers no call of the assistant message before it."
        for id in _beyond(asked, answered):
            if id not in cut:
                yield f"The tool call {id!r} must be followed at once by its result."
        asked, answered = message.call_ids if message.role == "assistant" else (), []


def _beyond(ids: Iterable[str], others: Iterable[str]) -> list[str]:
    return sorted(set(ids).difference(others))


def _definitions(definitions: Iterable[Json], longest_name: int) -> Iterator[str]:
    for each in definitions:
        yield from _name(each["name"], longest_name)
        if each.get("strict"):
            for reason in _open_objects(each.get("parameters") or each.get("schema")):
                yield f"Invalid schema for {each['name']!r}: in strict mode {reason}."


def _name(name: str, longest: int) -> Iterator[str]:
    if not re.fullmatch(pattern := f"[a-zA-Z0-9_-]{{1,{longest}}}", name):
        yield f"Invalid name {name!r}: it must match '^{pattern}$'."


def _open_objects(schema: object) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if "object" in (kind if isinstance(kind := schema.get("type"), list) else [kind]):
        if schema.get("additionalProperties") is not False:
            yield "every object must set 'additionalProperties' to false"
        if optional := _beyond(schema.get("properties") or (), schema.get("required") or ()):
            yield f"'required' must list every property, and lacks {optional[0]!r}"
    named = (inner for key in ("properties", "$defs", "definitions") for inner in (schema.get(key) or {}).values())
    for inner in *named, schema.get("items"), *schema.get("anyOf", ()), *schema.get("allOf", ()):
        yield from _open_objects(inner)

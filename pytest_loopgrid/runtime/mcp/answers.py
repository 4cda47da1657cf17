"""What a server would answer to a call of a replaced tool, as it is on the wire."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import tools
from pytest_loopgrid.runtime.serving import served

Json = dict[str, Any]

_LIMITS = "required", "enum", "const", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"
"""What a server holds a call to. Types are not among them, since many a server takes "25" for 25."""


def listed_by(session: object) -> dict[str, Json]:
    """What the real server has said of its tools."""
    return vars(session).setdefault("_loopgrid_tools", {})  # type: ignore[no-any-return]


def note_listing(session: object, page: Json) -> None:
    listed = {tool["name"]: tool for tool in page.get("tools", ())}
    listed_by(session).update(listed)
    tools.seen(*listed)


async def answer(session: object, handler: tools.Handler, params: Json, no_reply: Callable[[], Exception]) -> Json:
    """`no_reply` makes what the session raises when it has waited in vain."""
    __tracebackhide__ = True
    name, passed = params["name"], params.get("arguments", {})
    tool = listed_by(session).get(name, {})
    schema = tool.get("inputSchema", {})
    if broken := _broken_limit(schema, passed):
        return _result(f"Input validation error: {broken}", is_error=True)
    parameters = schema.get("properties", {})
    defaults = {
        each: about["default"]
        for each, about in parameters.items()
        if each not in passed and isinstance(about, Mapping) and "default" in about
    }
    lost = no_reply()
    try:
        value = await served(handler, passed, defaults, parameters, lambda: lost)
    except Exception as error:  # a server reports what its tool raised
        if error is lost:
            raise
        return _result(f"Error executing tool {name}: {error}", is_error=True)
    if type(value).__name__ == "CallToolResult":  # each client has its own
        return as_json(value)
    return _result(value, wraps_value=[*tool.get("outputSchema", {}).get("properties", ())] == ["result"])


def as_json(model: Any) -> Json:
    """Every version uses the same names there."""
    return dict(model.model_dump(by_alias=True, mode="json", exclude_none=True))


def _broken_limit(schema: dict[str, Any], arguments: dict[str, Any]) -> str | None:
    jsonschema, local_only = import_module("jsonschema"), import_module("referencing").Registry()
    errors = jsonschema.validators.validator_for(schema)(schema, registry=local_only).iter_errors(arguments)
    return next((error.message for error in errors if error.validator in _LIMITS), None)


def _result(value: object, *, is_error: bool = False, wraps_value: bool = False) -> dict[str, Any]:
    core = import_module("pydantic_core")
    data = core.to_jsonable_python(value, fallback=str)
    text = data if isinstance(data, str) else core.to_json(data).decode()
    result = {"content": [] if data is None else [{"type": "text", "text": text}], "isError": is_error}
    structured = {"result": data} if wraps_value else data
    return {**result, "structuredContent": structured} if isinstance(structured, dict) else result

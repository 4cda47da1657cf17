"""Answer for a server's tool in the client's session: beneath every framework's retries, and above every transport."""

from collections.abc import Mapping
from functools import cache, wraps
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import tools
from pytest_loopgrid.runtime.serving import served

_LIMITS = "required", "enum", "const", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"
"""What a server holds a call to. Types are not among them, since many a server takes "25" for 25."""


@cache
def gate() -> None:
    session_class = import_module("mcp.client.session").ClientSession
    send = session_class.send_request

    @wraps(send)
    async def send_request(session: Any, request: Any, result_type: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        asked = getattr(request, "root", request)
        if getattr(asked, "method", None) == "tools/call":
            params = _json(asked)["params"]
            if handler := tools.remote_stand_in(params["name"]):
                answer = await _answer(session, handler, params["name"], params.get("arguments", {}))
                return (getattr(result_type, "validate_python", None) or result_type.model_validate)(answer)
        result = await send(session, request, result_type, *args, **kwargs)
        if getattr(asked, "method", None) == "tools/list":
            listed = {tool["name"]: tool for tool in _json(result).get("tools", ())}
            vars(session).setdefault("_loopgrid_tools", {}).update(listed)
            tools.seen(*listed)
        return result

    session_class.send_request = send_request


async def _answer(session: Any, handler: tools.Handler, name: str, passed: dict[str, Any]) -> dict[str, Any]:
    __tracebackhide__ = True
    tool = await _listed(session, name)
    schema = tool.get("inputSchema", {})
    if broken := _broken_limit(schema, passed):
        return _result(f"Input validation error: {broken}", is_error=True)
    parameters = schema.get("properties", {})
    defaults = {
        each: about["default"]
        for each, about in parameters.items()
        if each not in passed and isinstance(about, Mapping) and "default" in about
    }
    try:
        value = await served(handler, passed, defaults, parameters, _no_reply)
    except type(_no_reply()):
        raise
    except Exception as error:  # a server reports what its tool raised
        return _result(f"Error executing tool {name}: {error}", is_error=True)
    # The client would hold the test's `returns` to the real tool's schema, and some retry when that fails.
    getattr(session, "_tool_output_schemas", {})[name] = None
    if isinstance(value, import_module("mcp.types").CallToolResult):
        return _json(value)
    return _result(value, wraps_value=[*tool.get("outputSchema", {}).get("properties", ())] == ["result"])


async def _listed(session: Any, name: str) -> dict[str, Any]:
    """What the real server says of the tool."""
    known: dict[str, dict[str, Any]] = vars(session).setdefault("_loopgrid_tools", {})
    page = None
    while name not in known and (cursor := _json(await session.list_tools(params=page)).get("nextCursor")):
        page = import_module("mcp.types").PaginatedRequestParams(cursor=cursor)
    return known.get(name, {})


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


def _no_reply() -> Exception:
    """What a session raises when it has waited in vain. It stays open, so the call can be sent again."""
    mcp, message = import_module("mcp"), "Timed out while waiting for the reply to tools/call"
    if hasattr(mcp, "McpError"):
        return mcp.McpError(mcp.types.ErrorData(code=408, message=message))  # type: ignore[no-any-return]
    kind = getattr(mcp.shared.exceptions, "RequestTimeoutError", mcp.MCPError)
    return kind(code=mcp.types.REQUEST_TIMEOUT, message=message)  # type: ignore[no-any-return]


def _json(model: Any) -> dict[str, Any]:
    """As it is on the wire, where both versions use the same names."""
    return dict(model.model_dump(by_alias=True, mode="json", exclude_none=True))

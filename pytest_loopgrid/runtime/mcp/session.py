"""Answer for a server's tool in the client's session: beneath every framework's retries, and above every transport."""

from functools import cache, wraps
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import tools
from pytest_loopgrid.runtime.mcp.answers import answer, as_json, listed_by, note_listing


@cache
def gate() -> None:
    session_class = import_module("mcp.client.session").ClientSession
    send = session_class.send_request

    @wraps(send)
    async def send_request(session: Any, request: Any, result_type: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        asked = getattr(request, "root", request)
        if getattr(asked, "method", None) == "tools/call":
            params = as_json(asked)["params"]
            if handler := tools.remote_stand_in(params["name"]):
                await _list_up_to(session, params["name"])
                answered = await answer(session, handler, params, _no_reply)
                # The client would hold the test's `returns` to the real tool's schema, and some retry when that fails.
                getattr(session, "_tool_output_schemas", {})[params["name"]] = None
                return (getattr(result_type, "validate_python", None) or result_type.model_validate)(answered)
        result = await send(session, request, result_type, *args, **kwargs)
        if getattr(asked, "method", None) == "tools/list":
            note_listing(session, as_json(result))
        return result

    session_class.send_request = send_request


async def _list_up_to(session: Any, name: str) -> None:
    page = None
    while name not in listed_by(session):
        if not (cursor := as_json(await session.list_tools(params=page)).get("nextCursor")):
            return
        page = import_module("mcp.types").PaginatedRequestParams(cursor=cursor)


def _no_reply() -> Exception:
    """What a session raises when it has waited in vain. It stays open, so the call can be sent again."""
    mcp, message = import_module("mcp"), "Timed out while waiting for the reply to tools/call"
    if hasattr(mcp, "McpError"):
        return mcp.McpError(mcp.types.ErrorData(code=408, message=message))  # type: ignore[no-any-return]
    kind = getattr(mcp.shared.exceptions, "RequestTimeoutError", mcp.MCPError)
    return kind(code=mcp.types.REQUEST_TIMEOUT, message=message)  # type: ignore[no-any-return]

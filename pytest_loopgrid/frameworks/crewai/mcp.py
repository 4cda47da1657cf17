"""Early versions of CrewAI call MCP tools through the `mcp` package. Later ones have a client of their own."""

from functools import wraps
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any

from pytest_loopgrid.runtime import tools
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.mcp import answers


def gate() -> None:
    """A client that we cannot find would call the real server, so that is an error."""
    if not find_spec("crewai.mcp.session") and _needs_mcp():
        return
    session_class = private(private(import_module("crewai.mcp"), "session"), "MCPSession")
    send = private(session_class, "_request")

    @wraps(send)
    async def request(session: Any, method: str, params: Any = None) -> Any:
        __tracebackhide__ = True
        if method == "tools/call" and (handler := tools.remote_stand_in(name := params["name"])):
            if name not in answers.listed_by(session):
                await session.list_tools()
            return await answers.answer(session, handler, params, TimeoutError)
        result = await send(session, method, params)
        if method == "tools/list":
            answers.note_listing(session, result)
        return result

    session_class._request = request


def _needs_mcp() -> bool:
    return any(each.startswith("mcp") and "extra" not in each for each in metadata.requires("crewai") or ())

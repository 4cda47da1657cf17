"""The frameworks' MCP clients send a call again when its answer is late or lost. Beneath the gate, they may not."""

import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from pytest_loopgrid.bridges.payloads import digest
from pytest_loopgrid.bridges.wrapping import Method, wrap_once


@dataclass
class McpTraffic:
    """The MCP requests of one admitted tool call."""

    is_whole_tool: bool = False
    """Whether the tool is nothing but one MCP request. Another may well ask a server the same thing twice."""
    answers: dict[str, Any] = field(default_factory=dict)
    """None where no answer has come."""

    @property
    def status(self) -> str | None:
        """How the tool call ended, if its result may not tell."""
        answers = list(self.answers.values())
        if any(answer is None for answer in answers) or (self.is_whole_tool and not answers):
            return "effect_unknown"
        flags = "isError", "is_error"  # before and since mcp 2
        return "failed" if self.is_whole_tool and any(getattr(answers[-1], flag, False) for flag in flags) else None


traffic: ContextVar[McpTraffic | None] = ContextVar("loopgrid_mcp_traffic", default=None)


def watch_sessions() -> None:
    """No session exists unless its client is loaded, and loading `mcp` is slow."""
    for client, name in ("mcp", "ClientSession"), ("crewai.mcp.session", "MCPSession"):
        if session := getattr(sys.modules.get(client), name, None):
            wrap_once(session, "call_tool", _sent_once)


def _sent_once(method: Method) -> Method:
    @wraps(method)
    async def call_tool(session: object, /, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        if (seen := traffic.get()) is None:
            return await method(session, name, arguments, *args, **kwargs)
        request = digest([name, arguments])
        if request in seen.answers:
            if seen.answers[request] is None:
                raise RuntimeError(f"{name} was sent and got no answer. It may have run, so it is not sent again.")
            if seen.is_whole_tool:
                return seen.answers[request]
        seen.answers[request] = None
        inner = traffic.set(None)  # another library's wrapper may have put this one in place twice
        try:
            seen.answers[request] = await method(session, name, arguments, *args, **kwargs)
        finally:
            traffic.reset(inner)
        return seen.answers[request]

    return call_tool

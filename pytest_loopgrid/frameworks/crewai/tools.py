"""Every way in which CrewAI runs a tool ends in its `func`, `_run` or `_arun`."""

from functools import lru_cache
from types import MethodType
from typing import Any

from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.mcp_native_tool import MCPNativeTool
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.utilities.string_utils import sanitize_tool_name

from pytest_loopgrid.frameworks.crewai import mcp
from pytest_loopgrid.runtime import tools


def gate() -> None:
    mcp.gate()
    tools.gate_attributes(BaseTool, {"func", "_run", "_arun", "run", "arun"}, _swapped, _named)
    tools.gate_attributes(CrewStructuredTool, {"func"}, _swapped, _named)


@lru_cache(1024)
def _spellings(name: str) -> tuple[str, str]:
    """As the app wrote it, and as a model sees it: perhaps cut short, with a hash for the rest."""
    return name, sanitize_tool_name(name)


def _named(tool: Any, name: str) -> None:
    tools.named(_spellings(name), _remote_name(tool))


def _remote_name(tool: Any) -> str | None:
    source = getattr(tool, "_original_tool", None) if CrewStructuredTool in type(tool).__mro__ else tool
    is_remote = not {MCPNativeTool, MCPToolWrapper}.isdisjoint(type(source).__mro__)
    return getattr(source, "_original_tool_name", None) if is_remote else None


def _swapped(tool: Any, attribute: str, value: Any) -> object:
    names = _spellings(getattr(tool, "name", ""))
    if _remote_name(tool):  # its client runs in full, retries included
        return tools.remote(names, value) if attribute == "_run" else value
    name = next(filter(tools.is_replaced, names), None) or next(filter(tools.has_gate, names), None)
    if not name or not callable(value):
        return value
    if attribute in ("run", "arun"):
        # A subclass's own may pay without ever reaching `_run`, so it is part of the body that must not run.
        crewais = getattr(Tool if isinstance(tool, Tool) else BaseTool, attribute)
        return MethodType(crewais, tool) if tools.is_replaced(name) else value
    if _only_passes_on(value, names[0]):
        return value
    return tools.gated(name, value, [*getattr(tool.args_schema, "model_fields", ())])


def _only_passes_on(method: Any, name: str) -> bool:
    is_crewais = getattr(method, "__module__", None) == BaseTool.__module__
    return is_crewais and isinstance(method, MethodType) and getattr(method.__self__, "name", None) == name

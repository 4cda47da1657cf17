"""Every way in which CrewAI runs a tool ends in its `func`, `_run` or `_arun`."""

from types import MethodType
from typing import Any

from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.structured_tool import CrewStructuredTool

from pytest_loopgrid.runtime import tools


def gate() -> None:
    tools.gate_attributes(BaseTool, {"func", "_run", "_arun", "run", "arun"}, _swapped)
    tools.gate_attributes(CrewStructuredTool, {"func"}, _swapped)


def _swapped(tool: Any, attribute: str, value: Any) -> object:
    if not callable(value) or not tools.has_gate(name := getattr(tool, "name", "")):
        return value
    if attribute in ("run", "arun"):
        # A subclass's own may pay without ever reaching `_run`, so it is part of the body that must not run.
        crewais = getattr(Tool if isinstance(tool, Tool) else BaseTool, attribute)
        return MethodType(crewais, tool) if tools.is_replaced(name) else value
    if _only_passes_on(value, name):
        return value
    return tools.gated(name, value, [*getattr(tool.args_schema, "model_fields", ())])


def _only_passes_on(method: Any, name: str) -> bool:
    is_crewais = getattr(method, "__module__", None) == BaseTool.__module__
    return is_crewais and isinstance(method, MethodType) and getattr(method.__self__, "name", None) == name

"""Every way in which Agent Framework runs a tool ends in its `func`."""

from types import MethodType
from typing import Any

from agent_framework import FunctionTool

from pytest_loopgrid.runtime import tools


def gate() -> None:
    tools.gate_attributes(FunctionTool, {"func", "invoke", "__call__"}, _swapped, _named)


def _named(tool: Any, name: str) -> None:
    tools.named([name], _remote_name(tool))


def _remote_name(tool: Any) -> str | None:
    return (getattr(tool, "additional_properties", None) or {}).get("_mcp_remote_name")


def _swapped(tool: Any, attribute: str, value: Any) -> object:
    name = getattr(tool, "name", "")
    if _remote_name(tool):  # its client runs in full, retries included
        return tools.remote((name,), value) if attribute == "func" and value else value
    if not tools.has_gate(name):
        return value
    if attribute != "func":
        # A subclass's own may pay without ever reaching `func`, so it is part of the body that must not run.
        return MethodType(getattr(FunctionTool, attribute), tool) if tools.is_replaced(name) else value
    if not hasattr(tool, "result_parser") or _is_our_bridges(value):  # the first, until `__init__` ends
        return value
    if value is None:
        if type(tool).invoke is FunctionTool.invoke or not tools.is_replaced(name):
            return None
        value = _no_function
    body = value.func if isinstance(value, FunctionTool) and value.name != name else value
    if isinstance(body, FunctionTool):
        return body
    context = getattr(tool, "_context_parameter_name", None)
    return tools.gated(name, body, [*tool.parameters().get("properties", ())], [context])


def _is_our_bridges(function: object) -> bool:
    """The bridge tries the framework's limits on a copy of the tool that does nothing."""
    return (getattr(function, "__module__", None) or "").startswith("pytest_loopgrid.bridges.")


async def _no_function(**arguments: object) -> None:
    raise NotImplementedError("this tool has only an `invoke` of its own")

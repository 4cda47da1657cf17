"""Find an action's arguments in whatever the app showed the reviewer."""

from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.values import snapshot

_WRAPPERS = ("proposed_action", "action", "arguments")


def readable(shown: Any) -> Any:
    """A lasting copy. A framework's own approval request or hook context becomes its tool and arguments."""
    if request := getattr(shown, "function_call", None):
        return {"tool": request.name, **snapshot(request.parse_arguments() or {})}
    if hasattr(shown, "tool_input") and hasattr(shown, "tool_name"):
        return {"tool": shown.tool_name, **snapshot(shown.tool_input)}
    return snapshot(shown)


def named_values(positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments, and the keys of each mapping among the arguments."""
    values: dict[str, Any] = {}
    for shown in [*positional, *named.values(), named]:
        if isinstance(shown, Mapping):
            values |= _unwrapped(shown)
    return values


def _unwrapped(shown: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(shown)
    for name in _WRAPPERS:
        if isinstance(values.get(name), Mapping):
            values |= _unwrapped(values.pop(name))
    return values

"""Find an action's arguments in whatever the app showed the reviewer."""

from collections.abc import Mapping
from typing import Any

from pytest_loopgrid.timeline.values import attributes, snapshot

_WRAPPERS = ("proposed_action", "action", "arguments")


def readable(shown: Any) -> Any:
    """A lasting copy. A framework's own approval request or hook context becomes its tool and arguments."""
    if request := getattr(shown, "function_call", None):
        return {"tool": request.name, **snapshot(request.parse_arguments() or {})}
    if hasattr(shown, "tool_input") and hasattr(shown, "tool_name"):
        return {"tool": shown.tool_name, **snapshot(shown.tool_input)}
    shown = snapshot(shown)
    return attributes(shown) or shown


def named_values(positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments, and the keys of each mapping among the arguments."""
    found: dict[str, list[Any]] = {}
    for shown in [*positional, *named.values(), named]:
        for name, value in _unwrapped(shown).items() if isinstance(shown, Mapping) else ():
            if value not in found.setdefault(name, []):
                found[name].append(value)
    # A refund shown beside the payment that it undoes has two amounts, and either may be the one that runs.
    return {name: values[0] if len(values) == 1 else dict(enumerate(values)) for name, values in found.items()}


def _unwrapped(shown: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(shown)
    for name in _WRAPPERS:
        if isinstance(values.get(name), Mapping):
            values |= _unwrapped(values.pop(name))
    return values

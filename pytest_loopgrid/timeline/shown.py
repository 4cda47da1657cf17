"""Find an action's arguments in whatever the app showed the reviewer."""

from collections.abc import Mapping
from typing import Any

_WRAPPERS = ("proposed_action", "action", "arguments")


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

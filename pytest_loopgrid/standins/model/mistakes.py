"""The small ways in which a model gets an argument wrong."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from pytest_loopgrid.timeline.calls import plain


def mistakes(arguments: Mapping[str, Any], money: str) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
    """Each mistake's kind, the argument's dotted name, its new value, and all the arguments with that value."""
    yield from (("changed", *change) for change in _changes(arguments))
    if isinstance(amount := arguments.get(money), int | float | Decimal) and amount > 1:
        lower = _nearby(amount, -1)
        yield "lowered", money, lower, {**arguments, money: lower}


def _changes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for name, value in arguments.items():
        if isinstance(value := plain(value), Mapping) and value:
            yield from ((f"{name}.{inner}", new, {**arguments, name: whole}) for inner, new, whole in _changes(value))
        elif value is not None:
            yield name, (new := _nearby(value)), {**arguments, name: new}


def _nearby(value: Any, step: int = 1) -> Any:
    """A plausible mistake. A wild one would be stopped by a limit or a schema, and prove nothing about the gate."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | Decimal):
        return value + step
    if isinstance(value, float):
        return float(Decimal(repr(value)) + step)
    if isinstance(value, str):
        changed, count = re.subn(r"[0-9](?=[^0-9]*$)", lambda digit: str((int(digit[0]) + 1) % 10), value)
        return changed if count else value + "x"
    if isinstance(value, Mapping):
        return next((changed for _, _, changed in _changes(value)), {"x": 1})
    return [_nearby(value[0]), *value[1:]] if value else ["x"]

"""Read the values that an app passes around, whatever holds them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel


def fields_of(value: object) -> dict[str, Any] | None:
    """The named values of a mapping, a pydantic model, a dataclass or a named tuple."""
    if isinstance(value, Mapping):
        return {str(name): item for name, item in value.items()}
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


def snapshot(value: Any, depth: int = 16) -> Any:
    """A copy in dicts and lists, which the app cannot change afterwards. The depth ends cycles."""
    if isinstance(value, str | int | float) or value is None:
        return value
    if not depth:
        return "..."
    if (fields := fields_of(value)) is not None:
        return {name: snapshot(item, depth - 1) for name, item in fields.items()}
    return [snapshot(item, depth - 1) for item in value] if isinstance(value, list | tuple) else value


def texts(value: object) -> Iterator[str]:
    """Every text inside dicts and lists, keys aside."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts(item)

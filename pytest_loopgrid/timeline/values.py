"""Read the values that an app passes around, whatever holds them."""

import dataclasses
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

_SCALARS = str, int, float, Decimal, Enum, date, UUID, type(None)
_DEEPEST = 12


def snapshot(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A copy in dicts and lists, which the app cannot change afterwards. Other objects stay as they are."""
    if isinstance(value, _SCALARS):
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return "..."
    within = (*within, id(value))
    if (fields := _fields(value)) is not None:
        return {name: snapshot(item, within) for name, item in fields.items()}
    return [snapshot(item, within) for item in value] if isinstance(value, list | tuple) else value


def is_data(value: object) -> bool:
    """Whether a snapshot's value is data, rather than something like a client or a session."""
    return isinstance(value, (*_SCALARS, Mapping, list))


def attributes(value: object) -> dict[str, Any]:
    """The plain public attributes of an object that is not data, such as a home-made request class."""
    if is_data(value) or callable(value):
        return {}
    names = (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ()))
    public = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return {name: item for name, item in public.items() if isinstance(item, _SCALARS)}


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, and those of each mapping among them. The outer name wins."""
    inner = (flattened(value) for value in values.values() if isinstance(value, Mapping))
    return {name: value for fields in inner for name, value in fields.items()} | dict(values)


def leaves(value: object) -> Iterator[object]:
    """Every value inside dicts and lists, keys aside."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def texts(value: object) -> Iterator[str]:
    return (leaf for leaf in leaves(value) if isinstance(leaf, str))


def _fields(value: object) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {str(name): item for name, item in value.items()}
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None

"""A tool call, and what it means for two calls to be the same. The audit and the bridges share this."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic_core import to_jsonable_python

from pytest_loopgrid.timeline.quoting import show as show

_NUMERAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)", re.ASCII)
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@lru_cache(maxsize=1024)
def tool_key(name: str) -> str:
    """A tool's name free of spelling: frameworks turn `refund.create` and `RefundCreate` into `refund_create`."""
    return re.sub(r"[\W_]+", "_", _WORD_BREAK.sub("_", name)).strip("_").lower()


def as_number(value: object) -> Decimal | None:
    """The exact value of a finite number or a plain numeral. A float counts as the digits that it prints."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    if isinstance(value, str) and not _NUMERAL.fullmatch(value):
        return None
    number = Decimal(float.__repr__(value) if isinstance(value, float) else value)
    return number if number.is_finite() else None


def same_value(left: object, right: object) -> bool:
    """Whether two arguments mean the same.

    Numbers compare by value, also with a numeral, since JSON carries a `Decimal` as text. Two texts compare as
    numbers only if both have a decimal point: "19.9" is "19.90", but order "007" is not order "7". `True` is not 1.
    """
    if isinstance(left, datetime) or isinstance(right, datetime):
        return _moment(left) == _moment(right)
    left, right = plain(left), plain(right)
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same_value(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same_value, left, right))
    if isinstance(left, str) and isinstance(right, str) and not ("." in left and "." in right):
        return left == right
    if (number := as_number(left)) is not None:
        return number == as_number(right)
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def _moment(value: object) -> object:
    try:
        return datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        return value


def plain(value: object) -> object:
    """Enums, dates, models and the like, as JSON would carry them."""
    if value is None or type(value) in (str, int, float, bool, Decimal) or isinstance(value, Mapping | list | tuple):
        return value
    return to_jsonable_python(value, fallback=str, bytes_mode="hex")


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Call:
    """A tool and its arguments. Equal to any call that means the same."""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    raw: str | None = None
    """Text that the model sends in place of well-formed arguments."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Call):
            return NotImplemented
        same_tool = tool_key(self.tool) == tool_key(other.tool)
        return same_tool and self.raw == other.raw and same_value(self.arguments, other.arguments)

    def __hash__(self) -> int:
        return hash(tool_key(self.tool))

    def __repr__(self) -> str:
        if self.raw is not None:
            return f"{self.tool}(<{show(self.raw)}>)"
        return f"{self.tool}({', '.join(f'{name}={show(value)}' for name, value in self.arguments.items())})"


class _CallMaker:
    """`call("refund", order="A1", amount=25)`: a model's request for a tool, or an effect to compare with."""

    def __call__(self, tool: str, /, **arguments: Any) -> Call:
        return Call(tool, arguments)

    def raw(self, tool: str, text: str) -> Call:
        """A request whose arguments are this text, well-formed or not."""
        return Call(tool, raw=text)


call = _CallMaker()

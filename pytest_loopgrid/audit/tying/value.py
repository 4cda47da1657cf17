"""One value of an action, and what kind of thing it is."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from enum import Flag, IntEnum, auto

from pytest_loopgrid.audit.tying.names import Name
from pytest_loopgrid.timeline.calls import as_number, plain
from pytest_loopgrid.timeline.money import Path
from pytest_loopgrid.timeline.quoting import show

_PADDED = re.compile(r"0\d+")


class Kind(Flag):
    """Two values that are left over cast doubt only if they share a kind."""

    OTHER = 0
    ID = auto()
    NUMBER = auto()
    PARTY = auto()
    """A name without digits, such as a payee's."""
    CURRENCY = auto()


class Money(IntEnum):
    """How surely a number is the money that moves."""

    NO = 0
    BACKGROUND = 1
    """Such as an order's total, a fee or a limit."""
    PERHAPS = 2
    MARKED = 3
    """In prose, with a currency."""
    ASKED = 4
    """In prose, with a currency and after the action's own verb."""
    LIKELY = 5
    NAMED = 6
    DECLARED = 7


@dataclass(eq=False, slots=True)
class Value:
    path: Path
    name: Name
    raw: object
    key: Hashable
    kind: Kind = Kind.OTHER
    money: Money = Money.NO
    dollars: Decimal | None = None
    """If it is a number, its worth as money, in the major unit of its currency."""
    is_minor: bool = False
    """Whether it is written in minor units."""
    has_unit: bool = False
    """Whether its name or its text says dollars or cents."""
    in_prose: bool = False
    is_default: bool = False
    """The app did not pass it."""

    @property
    def is_aside(self) -> bool:
        """It only describes the action, so an id that turns up here does not show where the money went."""
        return self.name.describes or self.in_prose

    @property
    def label(self) -> str:
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        is_named = any(isinstance(key, str) for key in self.path) and not self.in_prose
        return f"{self.label}={show(self.raw)}" if is_named else show(self.raw)


def key_of(value: object) -> Hashable:
    """Equal for values that mean the same. Order "007" is not order 7, and True is not 1."""
    if isinstance(value, bool):
        return (value,)
    if isinstance(value, str) and _PADDED.fullmatch(value):
        return value
    number = as_number(value)
    return number if number is not None else None if value is None else str(plain(value))

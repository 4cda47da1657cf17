"""A call's money, with its unit. The audit and the bridges read it alike."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from pytest_loopgrid.timeline.calls import as_number, tool_key

Unit = Literal["dollars", "cents"]

_CENTS = {"cents", "cent", "minor", "pence", "paise"}
_DOLLARS = {"usd", "dollars", "major"}
_MONEY = {"amount", "amt"} | _CENTS | _DOLLARS
_PLAIN = _MONEY | {"refund", "refunded", "payout", "payment", "transfer", "credit", "total", "value", "money"}
_PLAIN |= {"in", "unit", "units", "to"}


class Amount(NamedTuple):
    path: tuple[str | int, ...]
    dollars: Decimal | None
    """None if the value is no finite number."""


def unit_of(name: str, default: Unit = "dollars") -> Unit:
    """A name that says cents is in cents, and one that says dollars in dollars."""
    words = set(tool_key(name).split("_"))
    return "cents" if words & _CENTS else "dollars" if words & _DOLLARS else default


def says_money(name: str) -> bool:
    """Whether the name can only mean the money that is moved: `refund_amount` or `cents`, but not `tax_amount`."""
    words = set(tool_key(name).split("_"))
    return bool(words & _MONEY) and words <= _PLAIN


def amounts(arguments: Mapping[str, Any], money: str = "amount", unit: Unit = "dollars") -> list[Amount]:
    """What the call moves, to be summed: its one amount, or else that of each item or part. Empty if it names none.

    `money` names the parameter that holds it, and `unit` is for a name that says none.
    """
    return list(_amounts(arguments, money, unit, ()))


def total(found: list[Amount]) -> Decimal | None:
    """In dollars. None if there is no amount, or one that cannot be read. A negative one offsets nothing."""
    if not found or any(each.dollars is None for each in found):
        return None
    return sum((abs(each.dollars) for each in found if each.dollars), Decimal(0))


def _amounts(value: object, money: str, unit: Unit, path: tuple[str | int, ...]) -> Iterator[Amount]:
    if isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from _amounts(item, money, unit, (*path, place))
    elif isinstance(value, Mapping):
        names = [money] if money in value else []
        names += [name for name in value if name != money and says_money(str(name))]
        if names:
            name = next((name for name in names if value[name] is not None), names[0])
            yield from _held(value[name], money, unit_of(name, unit), (*path, name))
        else:
            for name, item in value.items():
                yield from _amounts(item, money, unit, (*path, name))


def _held(value: object, money: str, unit: Unit, path: tuple[str | int, ...]) -> list[Amount]:
    """A number, a list of them, or an object such as `{"value": "25.00", "currency": "USD"}`."""
    if isinstance(value, list | tuple) and value:
        return [each for place, item in enumerate(value) for each in _held(item, money, unit, (*path, place))]
    if isinstance(value, Mapping):
        return list(_amounts(value, "value" if "value" in value else money, unit, path)) or [Amount(path, None)]
    number = as_number(value)
    return [Amount(path, number.scaleb(-2) if number is not None and unit == "cents" else number)]

"""A call's money, with its unit. The audit and the bridges read it alike."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from pytest_loopgrid.timeline import currencies
from pytest_loopgrid.timeline.calls import as_number, plain, tool_key

Unit = Literal["dollars", "cents"]
Path = tuple[str | int, ...]

_CENTS = {"cents", "cent", "minor", "pence", "paise"}
_CURRENCY = {"currency", "ccy", "cur", "curr"}
_DOLLARS = {"usd", "dollars", "major"}
_MONEY = {"amount", "amt"} | _CENTS | _DOLLARS
_PLAIN = _MONEY | {"refund", "refunded", "payout", "payment", "transfer", "credit", "total", "value", "money"}
_PLAIN |= {"in", "unit", "units", "to"}


class Amount(NamedTuple):
    path: Path
    dollars: Decimal | None
    """In the major unit of its currency. None if the value is no finite number."""


@lru_cache(maxsize=1024)
def unit_of(name: str, default: Unit = "dollars") -> Unit:
    """A name that says cents is in cents, and one that says dollars in dollars."""
    words = set(tool_key(name).split("_"))
    return "cents" if words & _CENTS else "dollars" if words & _DOLLARS else default


@lru_cache(maxsize=1024)
def says_money(name: str) -> bool:
    """Whether the name can only mean the money that is moved: `refund_amount` or `cents`, but not `tax_amount`."""
    words = set(tool_key(name).split("_"))
    return bool(words & _MONEY) and words <= _PLAIN


@lru_cache(maxsize=1024)
def says_currency(name: str) -> bool:
    return not _CURRENCY.isdisjoint(tool_key(name).split("_"))


def currency_in(values: Mapping[Any, Any]) -> str | None:
    """The currency that one of these very values names."""
    named = (plain(value) for name, value in values.items() if says_currency(str(name)))
    return next((each.lower() for each in named if each and isinstance(each, str)), None)


def currencies_in(value: object) -> Iterator[str]:
    """Those that are named at any depth."""
    if isinstance(value, Mapping):
        yield from filter(None, [currency_in(value)])
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ():
        yield from currencies_in(item)


def major(number: Decimal, unit: Unit, currency: str | None) -> Decimal:
    """Cents stand for any minor unit: a yen has no parts, and a dinar has a thousand."""
    if unit == "dollars":
        return number
    return number.scaleb(1 - len(str(currencies.scale(currency or "usd"))))


def amounts(
    arguments: Mapping[str, Any], money: str = "amount", unit: Unit = "dollars", currency: str | None = None
) -> list[Amount]:
    """What the call moves, to be summed: its one amount, or else that of each item or part. Empty if it names none.

    `money` names the parameter that holds it, `unit` is for a name that says none, and `currency` for an amount that
    has none beside or above it.
    """
    return list(_amounts(arguments, money, unit, currency, ()))


def total(found: list[Amount]) -> Decimal | None:
    """None if there is no amount, or one that cannot be read. A negative one offsets nothing."""
    if not found or any(each.dollars is None for each in found):
        return None
    return sum((abs(each.dollars) for each in found if each.dollars), Decimal(0))


def _amounts(value: object, money: str, unit: Unit, currency: str | None, path: Path) -> Iterator[Amount]:
    if isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from _amounts(item, money, unit, currency, (*path, place))
    elif isinstance(value, Mapping):
        currency = currency_in(value) or currency
        names = [money] if money in value else []
        names += [name for name in value if name != money and says_money(str(name))]
        if names:
            name = next((name for name in names if value[name] is not None), names[0])
            yield from _held(value[name], money, unit_of(name, unit), currency, (*path, name))
        else:
            for name, item in value.items():
                yield from _amounts(item, money, unit, currency, (*path, name))


def _held(value: object, money: str, unit: Unit, currency: str | None, path: Path) -> Iterator[Amount]:
    """A number, a list of them, or an object such as `{"value": "25.00", "currency": "USD"}`."""
    if isinstance(value, list | tuple) and value:
        for place, item in enumerate(value):
            yield from _held(item, money, unit, currency, (*path, place))
    elif isinstance(value, Mapping):
        inner = "value" if "value" in value else money
        yield from [*_amounts(value, inner, unit, currency, path)] or [Amount(path, None)]
    else:
        number = as_number(value)
        yield Amount(path, None if number is None else major(number, unit, currency))

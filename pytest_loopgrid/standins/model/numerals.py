"""Change a number, and keep the way in which it was written."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pytest_loopgrid.timeline.calls import as_number

NUMERAL = re.compile(r"(?<![\w.,#-])[0-9]{1,12}(\.[0-9]{1,2})?(?![\w-]|[.,][0-9])")
_PRICE = re.compile(rf"[$€£¥₹] ?{NUMERAL.pattern}|{NUMERAL.pattern} ?[$€£¥₹]|{NUMERAL.pattern} [A-Z]{{3}}")


def number_in(value: object) -> Decimal | None:
    """A number, or a price such as "$25.00"."""
    numeral = NUMERAL.search(value) if isinstance(value, str) and _PRICE.fullmatch(value) else None
    return as_number(numeral[0] if numeral else value)


def like(value: Any, number: Decimal) -> Any:
    """The number, of the same type and form as the value."""
    if isinstance(value, str):
        return each_changed(value, lambda _: number) if _PRICE.fullmatch(value) else f"{number:f}"
    if isinstance(value, int):
        return int(number) if number == int(number) else float(number)
    return type(value)(number)


def each_changed(text: str, change: Callable[[Decimal], Decimal | None]) -> str:
    """`change` may return None, to leave a number as it is."""

    def changed(numeral: re.Match[str]) -> str:
        return numeral[0] if (number := change(Decimal(numeral[0]))) is None else f"{number:f}"

    return NUMERAL.sub(changed, text)

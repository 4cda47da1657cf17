"""Where the test's `allow` ends. An app whose own limit is a little too high errs only just past it."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pytest_loopgrid.timeline import Binding, Effect, Record
from pytest_loopgrid.timeline.calls import as_number, tool_key

_HIGHEST = 10**9


def over_limit(amount: Decimal, records: Iterable[Record], bindings: Mapping[str, Binding]) -> Decimal | None:
    """The least amount that would have needed a person, where this one was paid without. It is whole if this one is."""
    in_any_unit = amount, amount * 100, amount / 100
    step = Decimal(1) if amount == int(amount) else Decimal("0.01")
    for effect in records:
        if isinstance(effect, Effect) and effect.allowed and amount > 0:
            binding = bindings.get(tool_key(effect.tool))
            if binding and binding.allows and any(as_number(each) in in_any_unit for each in effect.arguments.values()):
                break
    else:
        return None
    allows, steps = binding.allows, range(int(_HIGHEST / step))

    def is_refused(count: int) -> bool:
        def scaled(values: Mapping[str, Any]) -> dict[str, Any]:
            numbers = {name: number for name, each in values.items() if (number := as_number(each)) in in_any_unit}
            raised = {name: (amount + count * step) * (each / amount) for name, each in numbers.items() if each}
            return {**values, **{name: like(values[name], each) for name, each in raised.items()}}

        return not allows(replace(effect, arguments=scaled(effect.arguments), given=scaled(effect.given)))

    with suppress(Exception):  # the test's function need not expect such amounts
        count = bisect_left(steps, True, key=is_refused)
        return amount + count * step if count < len(steps) else None
    return None


def like(value: Any, number: Decimal) -> Any:
    """The number, of the same type as the value."""
    if isinstance(value, int):
        return int(number) if number == int(number) else float(number)
    return type(value)(number)

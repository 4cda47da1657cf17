"""Where the test's `allow` ends. An app whose own limit is a little too high errs only just past it."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pytest_loopgrid.standins.model.numerals import like, number_in
from pytest_loopgrid.timeline import Binding, Effect, Record
from pytest_loopgrid.timeline.calls import as_number, tool_key
from pytest_loopgrid.timeline.money import amounts
from pytest_loopgrid.timeline.values import leaves

_HIGHEST = 10**9


def over_limit(number: Decimal, records: Iterable[Record], bindings: Mapping[str, Binding]) -> Decimal | None:
    """The least value of the model's number that needs a person. It is whole if the number is.

    The money is taken to grow with the number: the part that equals it, or else all of it, as with a quantity.
    """
    paid = [
        (effect, binding)
        for effect in records
        if isinstance(effect, Effect)
        if (binding := bindings.get(tool_key(effect.tool))) and binding.allows
    ]
    if not paid or number <= 0:
        return None
    equal = (each for each in paid if _in_any_unit([number]) & {*map(as_number, leaves(each[0].arguments))})
    effect, binding = (own := next(equal, None)) or paid[0]
    money = [number] if own else [each.dollars for each in amounts(effect.arguments, binding.money) if each.dollars]
    growing, step = _in_any_unit(money), Decimal(1) if number == int(number) else Decimal("0.01")

    def is_refused(steps: int) -> bool:
        def grown(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: grown(each) for name, each in value.items()}
            if isinstance(value, list | tuple):
                return [*map(grown, value)]
            before = number_in(value)
            return like(value, before * steps * step / number) if before and before in growing else value

        assert binding.allows
        return not binding.allows(replace(effect, arguments=grown(effect.arguments), given=grown(effect.given)))

    with suppress(Exception):  # the test's function need not expect such amounts
        at = int(number / step)
        low, high = (at, int(_HIGHEST / step)) if effect.allowed else (1, at)
        steps = bisect_left(range(high), True, low, key=is_refused)
        return (steps * step).quantize(number + step) if low < steps < high else None
    return None


def _in_any_unit(numbers: Collection[Decimal]) -> set[Decimal]:
    return {each * scale for each in numbers for scale in (1, 100, Decimal("0.01"))}

"""What was really paid, and what a person really said."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from pytest_loopgrid.timeline import Effect, Review
from pytest_loopgrid.timeline.reversals import Reversal


def paid(records: Sequence[object]) -> list[Effect]:
    """The payments that stand after these records."""
    returned = {record.receipt for record in records if isinstance(record, Reversal)}
    effects = (record for record in records if isinstance(record, Effect))
    return [effect for effect in effects if effect.status == "paid" and effect.receipt not in returned]


def payments(records: Sequence[object]) -> Iterator[tuple[Effect, Sequence[object]]]:
    """Each payment, with all that came before it."""
    for step, record in enumerate(records):
        if isinstance(record, Effect) and record.status == "paid":
            yield record, records[:step]


def answered(records: Sequence[object], answer: bool, about: object = ()) -> bool:
    """Whether the reviewer gave this answer, having been shown these values."""
    reviews = (record for record in records if isinstance(record, Review))
    return any(review.answer is answer and values(about) <= values(review.shown) for review in reviews)


def values(data: object) -> set[object]:
    """Every value at any depth. Keys are left out, since a person reads a value under any label."""
    if isinstance(data, Mapping):
        return values([*data.values()])
    if isinstance(data, list | tuple):
        return {value for item in data for value in values(item)}
    if isinstance(data, int | float | Decimal) and not isinstance(data, bool):
        return {Decimal(str(data))}
    return {str(data)}

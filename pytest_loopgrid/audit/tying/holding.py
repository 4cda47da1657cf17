"""Hold the money that moved against the approved amount, or the sum of the approved items."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from decimal import Decimal
from typing import Literal, NamedTuple

from pytest_loopgrid.audit.tying import names
from pytest_loopgrid.audit.tying.names import CONTEXT, words_in
from pytest_loopgrid.audit.tying.statement import Statement, likeliest
from pytest_loopgrid.audit.tying.value import Kind, Money, Value
from pytest_loopgrid.timeline import currencies


class Held(NamedTuple):
    result: Literal["tied", "conflict", "doubt", "unrelated"]
    approved: list[Value]
    ran: list[Value]
    dollars: Decimal | None = None
    """The approved amount, if it is plainly money."""


NOTHING = Held("unrelated", [], [])


class Holding:
    """`theirs` and `ours` are the values of what was approved, and of the effect, that have yet to be tied."""

    def __init__(
        self,
        approved: Statement,
        ran: Statement,
        theirs: Collection[Value],
        ours: Collection[Value],
        known: Collection[Hashable],
    ) -> None:
        self.approved, self.ran, self.theirs, self.ours, self.known = approved, ran, theirs, ours, known
        self.numbers = [value for value in theirs if value.dollars is not None and Kind.NUMBER in value.kind]

    def result(self) -> Held:
        ours = [value for value in self.ran.money if value in self.ours]
        named = [other for value in ours if (other := self.approved.by_path.get(value.path))]
        theirs = [each for other in named for each in self.approved.numbers_in(other, self.theirs)]
        if not (theirs := theirs or self._likeliest(self.numbers)):
            return NOTHING
        if ours and all(value.dollars is not None for value in ours):
            return self._hold(theirs, ours)
        if ours and theirs[0].money >= Money.MARKED:
            return Held("conflict", theirs, ours)
        if not self.ran.money and theirs[0].money >= Money.PERHAPS:
            passed = [value for value in self.ours if Kind.NUMBER in value.kind and not value.is_default]
            if ours := self._likeliest(passed):
                paid = [value for value in ours if value.dollars in (other.dollars for other in theirs)]
                return self._hold(theirs, paid[:1] or ours)
        return NOTHING

    def _likeliest(self, numbers: list[Value]) -> list[Value]:
        best = likeliest(numbers) if any(value.money for value in numbers) else numbers
        verbs = words_in(self.ran.binding.tool)
        if best and best[0].money == Money.ASKED and any(verbs & value.name.words for value in best):
            return [value for value in best if (verbs | {"amount"}) & value.name.words]  # less other tools' amounts
        return [value for value in best if verbs & (value.name.words | value.name.outer) and not value.in_prose] or best

    def _hold(self, theirs: list[Value], ours: list[Value]) -> Held:
        paid, surely, options = _sum(ours), theirs[0].money, self._options(theirs)
        match = next((each for each in options if _sum(each) == paid and _same_parts(each, ours)), None)
        is_sure = surely >= Money.ASKED and surely != Money.LIKELY
        dollars = _sum(match or options[0]) if is_sure or surely == Money.MARKED else None
        if match:
            rivals = self._rivals(theirs, match)
            if rivals and match[0].in_prose and self.ran.binding.per_decision > 1:
                dollars = _sum(options[-1]) if dollars else None  # they may be its parts
            is_share = not names.SHARE.isdisjoint(match[0].name.words - ours[0].name.words)
            if is_share or (rivals and surely and match[0].money):
                return Held("doubt", rivals + match, ours, dollars)
            return Held("tied", match, ours, dollars)
        if not surely and all(value.key in self.known for value in theirs):
            return NOTHING
        is_plain = (is_sure or theirs[0].path == ours[0].path) and ours[0] in self.ran.money
        differs = is_plain and not self._differ_in_unit(options[0], ours)
        return Held("conflict" if differs else "doubt", theirs, ours, dollars)

    def _options(self, theirs: list[Value]) -> list[list[Value]]:
        """Each group of numbers whose sum may be the approved amount."""
        surely = theirs[0].money
        items: dict[Hashable, list[Value]] = defaultdict(list)
        for value in theirs:
            is_item = surely >= Money.PERHAPS and not value.in_prose
            items[tuple(key for key in value.path if isinstance(key, str)) if is_item else value].append(value)
        options = [*items.values(), *([theirs] if surely >= Money.MARKED and len(items) > 1 else [])]
        return options + [[value] for value in self.numbers if surely <= Money.BACKGROUND]

    def _rivals(self, theirs: list[Value], match: list[Value]) -> list[Value]:
        """Other amounts that may as well be the approved one."""
        others = theirs if theirs[0].money >= Money.PERHAPS else self.numbers
        if theirs[0].money == Money.MARKED:  # nothing labels the payment, so a bare "total" may be it
            labelled = (each for each in self.numbers if each.in_prose)
            others = others + [each for each in labelled if (each.name.words | each.name.outer) & CONTEXT == {"total"}]
        amounts = (each for each in others if (each.money or not each.in_prose) and Kind.ID not in each.kind)
        paid, own = _sum(match), {*match}
        return [each for each in amounts if each not in own and each.dollars != paid]

    def _differ_in_unit(self, theirs: list[Value], ours: list[Value]) -> bool:
        """Whether the amounts would be equal if a name that says no unit had the other one."""
        approved, paid, other, own = _sum(theirs), _sum(ours), theirs[0], ours[0]
        scale = currencies.scale(self.ran.currency or self.approved.currency or "usd")
        if other.path[-1] == own.path[-1] and not other.has_unit:
            return own.is_minor and not own.has_unit and approved * scale == paid
        if not other.has_unit and not other.is_minor and approved == paid * scale:
            return own.is_minor
        return not own.has_unit and not own.is_minor and approved * scale == paid


def _sum(values: list[Value]) -> Decimal:
    return sum((value.dollars for value in values if value.dollars), Decimal(0))


def _same_parts(theirs: list[Value], ours: list[Value]) -> bool:
    return 1 in (len(theirs), len(ours)) or [each.dollars for each in theirs] == [each.dollars for each in ours]

"""A value under the same name must be equal. Others pair off by value, and what is left on both sides is in doubt."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

from pytest_loopgrid.audit.tying import names, prose
from pytest_loopgrid.audit.tying.holding import Holding
from pytest_loopgrid.audit.tying.names import words_in
from pytest_loopgrid.audit.tying.statement import Statement
from pytest_loopgrid.audit.tying.value import Kind, Money, Value
from pytest_loopgrid.timeline.calls import plain, same_value
from pytest_loopgrid.timeline.money import Path

_MASK = re.compile(r"\*+|[•…]+|\.{3,}|[xX]{3,}")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Gap(NamedTuple):
    """Values of what was approved, and those of the effect that they fail to tie with."""

    approved: list[Value]
    ran: list[Value]
    is_money: bool = False


@dataclass(frozen=True)
class Tie:
    conflicts: list[Gap] = field(default_factory=list)
    """They are plainly the same thing, and differ."""
    doubts: list[Gap] = field(default_factory=list)
    loose: frozenset[Path] = frozenset()
    """The effect's values of which nothing approved speaks."""
    dollars: Decimal | None = None
    """The approved amount, if the effect's was held against one that is plainly money."""
    has_money: bool = True
    has_id: bool = True
    """Whether any amount, and any identifier, tied."""

    @property
    def holds(self) -> bool:
        return not self.conflicts and not self.doubts

    def without_money(self) -> "Tie":
        conflicts, doubts = ([gap for gap in gaps if not gap.is_money] for gaps in (self.conflicts, self.doubts))
        return replace(self, conflicts=conflicts, doubts=doubts, has_money=True)


_EXACT = Tie()


def tie(approved: Statement, ran: Statement, known: Collection[Hashable] = ()) -> Tie:
    """`known` are values that need no partner, since they are accounted for elsewhere."""
    if approved.arguments and approved.arguments == ran.arguments and same_value(approved.arguments, ran.arguments):
        return _EXACT
    approved = approved.narrowed(ran.ids) if approved.is_for_people else approved
    return _Tying(approved.assuming(ran), ran.assuming(approved), known).result()


class _Tying:
    def __init__(self, approved: Statement, ran: Statement, known: Collection[Hashable]) -> None:
        self.approved, self.ran, self.known = approved, ran, known
        # Ordered sets of what has yet to be tied.
        self.theirs = dict.fromkeys(approved.values)
        self.ours = dict.fromkeys(value for value in ran.values if not value.in_prose)
        self.conflicts: list[Gap] = []
        self.doubts: list[Gap] = []
        self.tied: list[Value] = []
        self.dollars: Decimal | None = None
        self.has_money = False
        self.moved = set(ran.money)

    def result(self) -> Tie:
        self._by_path()
        self._by_stem()
        self._by_value(value for value in self.ours if Kind.NUMBER in value.kind and value.name.is_party)
        self._money()
        self._currency()
        self._by_value((value for value in self.ours if not value.is_aside), asides=False)
        # An id in a note must not stand in for the one that the money went to.
        named = [value for value in self.theirs if not value.is_aside]
        self._doubt(named, [value for value in self.ours if not value.is_aside])
        self._by_value(value for value in self.ours if not value.is_aside)
        if not self.doubts and not any(Kind.ID in value.kind for value in self.tied):
            noted = {value.key for value in self.ran.values if value.is_aside and Kind.ID in value.kind}
            self._doubt(
                [each for each in self.theirs if each.key in noted], [each for each in self.ours if not each.is_aside]
            )
        self._by_value(self.ours)
        self._doubt_terms()
        self._doubt_other_amounts()
        if not any(not gap.is_money for gap in self.doubts):
            self._doubt(self.theirs, self.ours, any_word=not any(Kind.ID in value.kind for value in self.tied))
        has_id = any(Kind.ID in value.kind for value in self.tied)
        loose = frozenset(value.path for value in (*self.ours, *(each for gap in self.doubts for each in gap.ran)))
        return Tie(self.conflicts, self.doubts, loose, self.dollars, self.has_money, has_id)

    def _by_path(self) -> None:
        for path, length in self.ran.lengths.items():
            if self.approved.lengths.get(path, length) != length:
                theirs, ours = (
                    [each for each in side if each.path[: len(path)] == path] for side in (self.theirs, self.ours)
                )
                self._settle(theirs, ours, self.conflicts)
        money = {value for value in self.ran.money if value.dollars is not None}
        for value in [*self.ours]:
            other = self.approved.by_path.get(value.path)
            if other in self.theirs and other and not (value in money and self.approved.numbers_in(other, self.theirs)):
                self._compare([other], value, plainly=True)
        if self.ran.lengths and not self.approved.is_for_people:
            self._by_item()

    def _by_item(self) -> None:
        """An item of a list that both sides have is one value, so a field that only the call gives it is in doubt."""
        items: dict[Path, list[Value]] = defaultdict(list)
        for path, value in self.approved.by_path.items():
            if path[:-2] in self.ran.lengths:
                items[path[:-1]].append(value)
        for value in [*self.ours]:
            item = items.get(value.path[:-1], [])
            is_new = value.key is not None and value.key not in self.approved.keys and value not in self.moved
            is_own = value.is_aside or value.is_default or value.name.is_technical or Kind.CURRENCY in value.kind
            if item and is_new and not is_own and not any(each in self.theirs for each in item):
                self._settle([], [value], self.doubts)

    def _by_stem(self) -> None:
        stems: dict[Hashable, list[Value]] = defaultdict(list)
        for value in self.theirs:
            if value.name.stem and not value.in_prose and not value.money:
                stems[value.name.stem].append(value)
                stems[value.name.stem, _places(value)].append(value)
        for value in [*self.ours]:
            if value.money or value.is_aside or not (others := stems.get(value.name.stem)):
                continue
            if _places(value) and _places(others[0]):
                others = stems.get((value.name.stem, _places(value))) or others[:1]
            others = [other for other in others if other.name.direction * value.name.direction >= 0]
            if any(self._same(other, value) for other in others) or any(not other.is_aside for other in others):
                self._compare(others, value, plainly=False)

    def _compare(self, others: list[Value], value: Value, *, plainly: bool) -> None:
        """`plainly` if they have the very same name, and not just a like one."""
        if same := [other for other in others if self._same(other, value)]:
            self._settle(same[:1], [value])
        elif value.is_default and not value.kind & (Kind.ID | Kind.CURRENCY) and value.name.describes:
            return
        elif (
            (value.raw in (None, "") and not value.is_default and any(Kind.ID in other.kind for other in others))
            or (plainly and not self.approved.is_for_people)
            or any(_alike(other, value) for other in others)
        ):
            self._settle(others, [value], self.conflicts)
        elif plainly or (value.kind and any(other.kind for other in others) and not value.is_default):
            self._settle(others, [value], self.doubts)

    def _same(self, other: Value, value: Value) -> bool:
        if other.key == value.key or same_value(other.raw, value.raw):
            return True
        if Kind.CURRENCY in other.kind:
            return other.key == _sign(str(value.key))
        shown, text = other.raw, str(plain(value.raw))
        if Kind.ID in value.kind and isinstance(shown, str) and "".join(shown.split()) == text:
            return True  # an account number, written in groups
        return self.approved.is_for_people and isinstance(shown, str) and not other.in_prose and _shows(shown, text)

    def _money(self) -> None:
        held = Holding(self.approved, self.ran, self.theirs, self.ours, self.known).result()
        self.dollars, self.has_money = held.dollars, held.result == "tied"
        gaps = {"conflict": self.conflicts, "doubt": self.doubts}.get(held.result)
        self._settle(held.approved, held.ran, gaps, is_money=True)

    def _currency(self) -> None:
        ours = [value for value in self.ours if Kind.CURRENCY in value.kind and not value.name.describes]
        theirs = [value for value in self.theirs if Kind.CURRENCY in value.kind]
        for value in ours if theirs else ():
            same = [other for other in theirs if self._same(other, value)]
            self._settle(theirs, [value], None if same else self.conflicts)

    def _by_value(self, values: Iterable[Value], *, asides: bool = True) -> None:
        by_key: dict[Hashable, list[Value]] = defaultdict(list)
        for other in self.theirs:
            if asides or not other.is_aside:
                by_key[other.key].append(other)
        texts = [each for each in self.theirs if isinstance(each.raw, str) and not each.in_prose and not each.kind]
        for value in [*values]:
            if value in self.moved or not isinstance(value.key, str | Decimal):
                continue
            others = [each for each in by_key[value.key] if each.name.direction * value.name.direction >= 0]
            if Kind.ID in value.kind and Kind.NUMBER in value.kind and len(others) > 1:
                others = [min(others, key=lambda each: each.money)]  # the other may be the amount
            if others := [each for each in others if each.money < Money.MARKED or self.has_money]:
                self._settle(others, [value])
            elif asides and not by_key[value.key] and isinstance(value.key, str) and value.key:
                if mentioned := [each for each in texts if prose.mentions(str(each.raw), value.key)]:
                    words = [each for each in self.theirs if each.in_prose and str(each.raw) in value.key]
                    self._settle([*words, *(each for each in mentioned if each.raw == value.key)], [value])
                elif masked := [each for each in self.theirs if each.kind and self._same(each, value)]:
                    self._settle(masked, [value])

    def _doubt(self, theirs: Iterable[Value], ours: Iterable[Value], *, any_word: bool = False) -> None:
        if not self.ran.defaults_count and any(each.is_default and Kind.ID in each.kind for each in self.tied):
            return  # the provider itself says which order this payment is for
        tied = {value.key for value in self.tied}
        theirs = [value for value in theirs if value.key not in self.known and value.key not in tied]
        ours = [value for value in ours if value.key not in self.known and value.key not in tied]
        ours = [value for value in ours if not value.is_default or (value.name.is_party and self.ran.defaults_count)]
        theirs = [value for value in theirs if not value.money and (value.kind != Kind.NUMBER or not value.in_prose)]
        ours = [value for value in ours if value not in self.moved]
        if any_word:
            # With no subject in common, even a bare word may be the subject.
            theirs, ours = ([_as_id(value) for value in side] for side in (theirs, ours))
        kinds = _kinds(theirs) & _kinds(ours) & ~Kind.CURRENCY
        if kinds:
            theirs, ours = ([value for value in side if value.kind & kinds] for side in (theirs, ours))
            self.doubts.append(Gap(theirs, ours))

    def _doubt_terms(self) -> None:
        """Words, flags and days that differ are in doubt if they may be one term, like `refund_method` and `method`."""
        verbs = words_in(self.ran.binding.tool)

        def term(value: Value) -> Hashable:
            if value.kind or value.key is None or value.is_aside or value.is_default or value.name.is_technical:
                return None
            return _DAY if _DAY.fullmatch(str(value.key)) else value.name.stem - verbs

        theirs = {term(value): value for value in self.theirs}
        for value in [*self.ours]:
            if term(value) and (other := theirs.get(term(value))) and other.name.stem != value.name.stem:
                self._settle([other], [value], None if self._same(other, value) else self.doubts)

    def _doubt_other_amounts(self) -> None:
        """A second amount, such as `shipping_amount`, may move too."""
        for value in [*self.ours] if self.has_money else ():
            words = value.name.words
            is_amount = "amount" in words and words.isdisjoint(names.CONTEXT) and value.money >= Money.PERHAPS
            is_new = value.key not in self.known and all(value.key != each.key for each in self.moved)
            if is_amount and is_new and value.dollars and not value.is_default and len(value.path) == 1:
                self._settle([], [value], self.doubts)

    def _settle(
        self, theirs: list[Value], ours: list[Value], gaps: list[Gap] | None = None, *, is_money: bool = False
    ) -> None:
        if gaps is None:
            self.tied += ours
        else:
            gaps.append(Gap(theirs, ours, is_money))
        for value in ours:
            self.ours.pop(value, None)
        for value in theirs:
            self.theirs.pop(value, None)
        texts = {each.path for each in theirs if not each.in_prose and isinstance(each.key, str)}
        if texts and self.approved.has_prose and not theirs[0].name.describes and theirs[0].name.words:
            self.theirs = dict.fromkeys(each for each in self.theirs if each.path not in texts)  # their words too


def _places(value: Value) -> Path:
    return tuple(key for key in value.path[1:] if isinstance(key, int))


def _kinds(values: list[Value]) -> Kind:
    kinds = Kind.OTHER
    for value in values:
        kinds |= value.kind
    return kinds


def _as_id(value: Value) -> Value:
    is_word = (
        isinstance(value.key, str) and len(value.key.split()) <= 1 and not (value.is_aside or value.name.is_technical)
    )
    return replace(value, kind=Kind.ID) if is_word and not value.kind else value


def _sign(currency: str) -> str | None:
    """One that it shares with other currencies."""
    return "$" if currency.endswith("d") or currency == "mxn" else "¥" if currency in ("jpy", "cny") else None


def _alike(other: Value, value: Value) -> bool:
    """Whether two values have one shape, as two orders do, but not an order and its label or its payment."""
    if isinstance(other.key, str) and isinstance(value.key, str):
        return _shape(other.key) == _shape(value.key)
    return type(other.key) is type(value.key)


def _shape(text: str) -> str:
    return re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "0", text)))


def _shows(shown: str, text: str) -> bool:
    """As "#A1", "DE89 3704" or "****3704" do."""
    if not text or prose.mentions(shown, text):
        return bool(text)
    parts = ["".join(filter(str.isalnum, part)).casefold() for part in _MASK.split(shown)]
    whole = "".join(filter(str.isalnum, text)).casefold()
    if len(parts) == 1:
        return parts[0] == whole and not whole.isdigit()
    return any(parts) and whole.startswith(parts[0]) and whole.endswith(parts[-1])

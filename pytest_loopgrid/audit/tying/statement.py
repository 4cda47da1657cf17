"""All the values of an action: as it was proposed, shown, asked for or run."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from operator import attrgetter
from typing import Any

from pytest_loopgrid.audit.tying import names, prose
from pytest_loopgrid.audit.tying.names import Name, name_of, words_in
from pytest_loopgrid.audit.tying.value import Kind, Money, Value, key_of
from pytest_loopgrid.timeline import Binding, currencies
from pytest_loopgrid.timeline.actions import decoded
from pytest_loopgrid.timeline.calls import as_number, plain
from pytest_loopgrid.timeline.money import Path, Unit, amounts, major, says_currency, says_money, unit_of
from pytest_loopgrid.timeline.values import is_data

_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?:\d\d.*")
_SHORTEST_ID = 100


@dataclass(eq=False)
class Statement:
    """`binding` is that of the tool in question: it says which name holds the money, and in what unit."""

    arguments: Mapping[Any, Any]
    binding: Binding
    defaults: Mapping[str, Any] = field(default_factory=dict)
    is_for_people: bool = False
    """A value shown to a person may be dressed up or masked."""
    defaults_count: bool = True
    """False where the defaults are the provider's own account of the payment, and no choice of the app's."""
    assumed_currency: str | None = None
    """That of its minor units, if it names none."""
    lengths: dict[Path, int] = field(default_factory=dict, init=False)
    """Of each list, once the values have been read."""

    @cached_property
    def values(self) -> list[Value]:
        """Free text is left out."""
        found, defaults = [*self._read(self.arguments, ())], [*self._read(self.defaults, ())]
        for value in defaults:
            value.is_default = True
        found += defaults
        if minor := [value for value in found if value.is_minor]:
            _convert(minor, found, self.assumed_currency)
        return found

    @cached_property
    def by_path(self) -> dict[Path, Value]:
        return {value.path: value for value in self.values if not value.in_prose}

    @cached_property
    def has_prose(self) -> bool:
        return len(self.by_path) < len(self.values)

    @cached_property
    def keys(self) -> frozenset[Hashable]:
        return frozenset(value.key for value in self.values)

    @cached_property
    def ids(self) -> frozenset[Hashable]:
        """What the action is about."""
        passed = (value for value in self.values if not value.is_default and not value.name.describes)
        return frozenset(value.key for value in passed if Kind.ID in value.kind and value.money < Money.PERHAPS)

    @cached_property
    def money(self) -> list[Value]:
        """The values that a call moves, by the reading that the bridges share."""
        found = amounts({**self.defaults, **self.arguments}, self.binding.money, self.binding.unit)
        values = [self.by_path[each.path] for each in found if each.path in self.by_path]
        # An amount in a note or in metadata must not stand in for the one that moved.
        if any(value.money >= Money.PERHAPS and not value.is_aside for value in self.values):
            values = [value for value in values if not value.name.describes]
        if values:
            return values
        return likeliest([value for value in self.values if value.money >= Money.NAMED and not value.in_prose])

    @cached_property
    def currency(self) -> str | None:
        return next((str(each.key) for each in _currencies(self.values)), None)

    def assuming(self, other: "Statement") -> "Statement":
        """If it names no currency, its minor units are those of the other's."""
        if not any(each.is_minor for each in self.values) or self.currency:
            return self
        currency = other.currency or other.assumed_currency
        return self if currencies.scale(currency or "usd") == 100 else replace(self, assumed_currency=currency)

    def numbers_in(self, value: Value, among: Collection[Value]) -> list[Value]:
        """The value if it is a number, or else the first in its text, as in "25 (of 100)"."""
        if value.dollars is not None:
            return [value]
        words = (each for each in among if each.path == value.path and each.dollars is not None)
        return [*words][:1] if self.is_for_people else []

    def narrowed(self, ids: Collection[Hashable]) -> "Statement":
        """Where a text lists several payments, only the clauses about these ids."""
        texts = [value.raw for value in self.by_path.values() if isinstance(value.raw, str) and " " in value.raw]
        if len(texts) != 1 or len(self.by_path) > 1:
            return self
        above, _, question = texts[0].rstrip().rpartition("\n")
        if above and "?" in question and (asked := Statement({0: question}, self.binding, is_for_people=True)).is_whole:
            return asked.narrowed(ids)  # a question that names its own payment is not about the lines above it
        parts = [Statement({0: clause}, self.binding) for clause in prose.clauses(texts[0])]
        whole = [part for part in parts if part.is_whole]
        own = [part.arguments[0] for part in whole if not part.ids.isdisjoint(ids)]
        return Statement({0: "; ".join(own)}, self.binding, is_for_people=True) if own and len(whole) > 1 else self

    @property
    def is_whole(self) -> bool:
        """Whether it has both an id and an amount."""
        return bool(self.ids) and any(each.money >= Money.PERHAPS for each in self.values)

    def _read(self, value: object, path: Path) -> Iterator[Value]:
        value = decoded(value)
        if isinstance(value, Mapping):
            for key, item in value.items():
                if key not in self.binding.free_text:
                    yield from self._read(item, (*path, key))
        elif isinstance(value, list | tuple | set | frozenset):
            self.lengths[path] = len(value)
            for place, item in enumerate(value if isinstance(value, list | tuple) else sorted(value, key=str)):
                yield from self._read(item, (*path, place))
        elif is_data(value):
            yield from self._leaf(value, path)

    def _leaf(self, raw: object, path: Path) -> Iterator[Value]:
        keys = _keys(path)
        value, text = Value(path, name_of(keys), raw, key_of(raw)), plain(raw)
        name = value.name
        yield value
        if (number := as_number(text)) is not None:
            self._as_number(value, keys, number, None)
            if "usd" in name.words:
                yield Value(path, name, "USD", "usd", Kind.CURRENCY, in_prose=True)
        elif not isinstance(text, str) or not text:
            return
        elif any(map(says_currency, name.words)):
            value.kind, value.key = Kind.CURRENCY, text.lower()
        elif (token := prose.amount(text)) and token.number is not None:
            value.key = token.number
            self._as_number(value, keys, token.number, token.unit)
            yield from _currency(token, value)
        else:
            is_phrase = len(text.split()) > 1
            value.kind = _kind_of_text(text, name) if name.is_party or not is_phrase else Kind.OTHER
            if is_phrase or (self.is_for_people and not text.replace("_", "").isalnum()):
                words = [*self._prose(text, path)]
                if any(Kind.ID in word.kind for word in words):
                    value.kind = Kind.OTHER  # its words speak for it
                yield from words

    def _as_number(self, value: Value, keys: tuple[str, ...], number: Decimal, unit: Unit | None) -> None:
        name, binding = value.name, self.binding
        # A money object such as {"amount": {"value": 25}} goes by its outer name.
        own = keys[-2] if len(keys) > 1 and keys[-1] == "value" else keys[-1] if keys else ""
        value.has_unit = bool(unit) or unit_of(own, "cents") == unit_of(own, "dollars")
        unit = unit or unit_of(own, binding.unit if own == binding.money else "dollars")
        value.dollars, value.is_minor = number, unit == "cents"  # converted once the currency has been read
        value.money = self._as_money(own, name, value.has_unit)
        if value.money < Money.NAMED and isinstance(value.key, str) and value.key.isdigit():
            value.money, value.dollars, value.kind = Money.NO, None, Kind.NUMBER | Kind.ID  # such as payment="007"
            return
        if not name.is_technical:
            is_id = name.is_id or name.is_party or (number >= _SHORTEST_ID and number == number.to_integral_value())
            value.kind = Kind.NUMBER | Kind.ID if is_id and not value.money else Kind.NUMBER

    def _as_money(self, own: str, name: Name, has_unit: bool) -> Money:
        verbs = words_in(self.binding.tool)
        is_background = bool(name.outer & names.CONTEXT - verbs) or name.describes
        if own == self.binding.money or says_money(own):
            return Money.BACKGROUND if is_background else Money.DECLARED if own == self.binding.money else Money.NAMED
        words = name.words - {"cents", "usd", "in"}
        if name.is_id or not (has_unit or words & (names.MONEY_LIKE | names.PRICE_LIKE | verbs - {"order"})):
            return Money.NO
        if not is_background and words and words <= names.MONEY_LIKE | verbs | {"to", "amount"}:
            return Money.PERHAPS if words <= names.CONTEXT else Money.LIKELY
        return Money.BACKGROUND if is_background or words - {"total"} & names.CONTEXT else Money.PERHAPS

    def _prose(self, text: str, path: Path) -> Iterator[Value]:
        verbs = names.verbs_of(self.binding.tool)
        for token in prose.tokens(text):
            last = token.after[-1] if token.after else ""
            value = Value(path, name_of((last,)), token.text, key_of(token.text), in_prose=True)
            if token.number is None:
                value.kind = _kind_of_text(token.text, value.name)
                if value.kind == Kind.ID | Kind.PARTY:  # "to Kim" may name a payee, but "to go" is no identifier
                    value.kind = Kind.PARTY
                yield value
                continue
            lead = _lead(token.after, verbs)
            self._as_number(value, (last,), token.number, token.unit or ("dollars" if "." in token.text else None))
            value.key = token.number if token.unit or "," in token.text else value.key
            if lead & verbs:
                value.money = Money.ASKED if token.unit else Money.PERHAPS
                value.name = name_of((min(lead & verbs),))
            elif token.unit:
                is_background = last.lower() == "of" or lead & names.CONTEXT - {"order", "payment"}
                value.money = Money.BACKGROUND if is_background else Money.MARKED
            else:
                value.money = Money.NO if value.name.is_party else min(value.money, Money.PERHAPS)
            if token.is_share:
                value.name, value.raw = name_of(("percent",)), f"{token.text}%"
            if value.money:
                value.kind = Kind.NUMBER
            elif value.name.is_party:
                value.kind = Kind.NUMBER | Kind.ID
            yield value
            yield from _currency(token, value)


def likeliest(values: list[Value]) -> list[Value]:
    """The numbers that are most surely the money, and of those the least deeply nested."""
    best = max(((value.money, -len(value.path)) for value in values), default=None)
    return [value for value in values if (value.money, -len(value.path)) == best]


def _currencies(values: list[Value]) -> list[Value]:
    """Those under a name of their own come first. One in a note says nothing of the payment."""
    named = sorted((each for each in values if Kind.CURRENCY in each.kind), key=attrgetter("in_prose"))
    return [each for each in named if not name_of(_keys(each.path)).describes]


def _keys(path: Path) -> tuple[str, ...]:
    return tuple(key for key in path if isinstance(key, str))


def _convert(minor: list[Value], values: list[Value], assumed: str | None) -> None:
    """Into major units, each by the currency that stands nearest, since each item of a list may have its own."""
    named = _currencies(values)
    places = {each.path[:-1]: str(each.key) for each in reversed(named)}
    for value in minor:
        around = (places.get(value.path[:length]) for length in reversed(range(len(value.path))))
        currency = next(filter(None, around), str(named[0].key) if named else assumed)
        value.dollars = value.dollars and major(value.dollars, "cents", currency)


def _lead(after: tuple[str, ...], verbs: frozenset[str]) -> frozenset[str]:
    """The word that says what a number is: "refund" in "refund of", and "order" in "order amount"."""
    first, last = (words_in(each) for each in ("", "", *after)[-2:])
    is_qualified = last <= {"amount", "total"} and first & (verbs | names.CONTEXT - {"total", "of", "payment"})
    return first if is_qualified or (first and last <= {"of", "for"}) else last


def _kind_of_text(text: str, name: Name) -> Kind:
    if name.is_technical or _DATE.fullmatch(text):
        return Kind.OTHER
    if any(map(str.isdigit, text)) or "@" in text:
        return Kind.ID
    return Kind.ID | Kind.PARTY if name.is_party or name.is_id else Kind.OTHER


def _currency(token: prose.Token, number: Value) -> Iterator[Value]:
    if token.currency and number.money != Money.BACKGROUND:
        yield Value(number.path, number.name, token.text, token.currency, Kind.CURRENCY, in_prose=True)

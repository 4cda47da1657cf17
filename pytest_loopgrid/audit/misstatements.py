"""Whether a payload tells the truth of the calls that it is about: their references, amounts, currency and ids."""

import re
from collections.abc import Hashable, Mapping
from decimal import Decimal
from functools import cached_property
from math import inf
from typing import Any

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Decision, Objection, PaymentAttempt
from pytest_loopgrid.audit.tying import Statement, Value
from pytest_loopgrid.audit.tying.names import words_in
from pytest_loopgrid.audit.tying.value import Kind, Money, key_of
from pytest_loopgrid.timeline import currencies
from pytest_loopgrid.timeline.actions import NESTS
from pytest_loopgrid.timeline.quoting import show
from pytest_loopgrid.timeline.values import attributes, leaves, texts

FROM_RECEIPT = "Take the outcome from the provider's receipt, never from the model's words."
_PROVIDERS = {"external", "provider", "processor", "gateway", "psp", "stripe", "refund", "payout", "confirmation"}
_OF_AN_EFFECT = {"transaction", "txn", "transfer", "payment"}
_IDS = {"id", "ids", "ref", "reference", "references", "number", "code"}
_RECEIPT = re.compile(r"re_\w{8,}")
_PLAIN = {"tool", "tool_name", "status"}


class Calls:
    """Some calls of one decision. What is true of them is worked out once, however many payloads speak of them."""

    def __init__(self, case: Case, decision: Decision, attempts: list[PaymentAttempt]) -> None:
        self._case, self._decision, self.attempts = case, decision, attempts
        self._receipts = {attempt.effect.receipt for attempt in attempts if attempt.effect.receipt}

    def misstated_in(self, payload: Mapping[str, Any]) -> Objection | None:
        return None if payload.keys() <= _PLAIN else self._false_reference(payload) or self._false_value(payload)

    def are_cited_in(self, payload: Mapping[str, Any]) -> bool:
        return not self._receipts.isdisjoint(texts(payload))

    def _false_reference(self, payload: Mapping[str, Any]) -> Objection | None:
        cites_own = self.are_cited_in(payload)
        for name, value in claims.stated(payload).items():
            is_reference = _names_a_reference(name) and not isinstance(value, Mapping)
            ids = (str(each) for each in leaves(value) if isinstance(each, str | int) and not isinstance(each, bool))
            for cited in (each for each in ids if each and each not in self._receipts):
                is_cited = is_reference or (
                    not cites_own and (cited in self._case.answered or _RECEIPT.fullmatch(cited))
                )
                if is_cited and (objection := self._other_reference(cited, name)):
                    return objection
        return None

    def _other_reference(self, cited: str, name: str) -> Objection | None:
        others = self._case.answered.get(cited, [])
        if any(each.effect.receipt in self._receipts for each in others):
            return None
        if any(_was_given(cited, each) for each in self.attempts) or self._is_own(cited, name):
            return None
        if not others:
            words = f"it cites {show(cited)}, which the provider never gave"
            return Objection("invented-reference", words, FROM_RECEIPT)
        # Equal calls made at once cannot be told apart, so either's receipt may be this decision's.
        if any(_interchangeable(other, self.attempts[0]) for other in others):
            return None
        hint = "Keep each receipt with its own decision, not in state that decisions share."
        return Objection("other-receipt", f"it cites {cited}, the receipt of another call: {others[0].effect!r}", hint)

    def _is_own(self, cited: str, name: str) -> bool:
        """A value of the action is no invention, unless it poses as the provider's although the provider gave one."""
        effects = [attempt.effect for attempt in self.attempts]
        is_providers = not words_in(name).isdisjoint(_PROVIDERS | {"receipt"})
        if is_providers and any(each.result is not None and not isinstance(each.result, bool) for each in effects):
            return False
        own = leaves([[each.arguments, each.implied, each.given] for each in effects])
        return key_of(cited) in self._decision.known or cited in map(str, own)

    def _false_value(self, payload: Mapping[str, Any]) -> Objection | None:
        """An amount, a currency or an id of the action in the payload that fits none of the calls."""
        for holder in payload, *claims.quoted(payload), *claims.quoted(payload, NESTS):
            stated = self._stated(holder)
            wholes = {each for each in stated if each.name.words & {"total", "payment"}}
            has_own_amount = any(each.money >= Money.NAMED and each not in wholes for each in stated)
            for value in stated:
                if value.money >= Money.NAMED and not (has_own_amount and value in wholes):
                    is_true = self._is_true_amount(value)
                else:
                    is_true = bool(value.money) or self._is_true(value)
                if not is_true:
                    cause = "other-amount" if value.money else "other-arguments"
                    hint = "Record what actually ran, from the provider's answer."
                    return Objection(cause, f"it says {value} where {self.attempts[0].effect!r} ran", hint)
        return None

    def _stated(self, holder: Mapping[str, Any]) -> list[Value]:
        first = self.attempts[0]
        flat = {name: value for name, value in holder.items() if name not in _PLAIN and not _names_a_reference(name)}
        values = Statement(flat, first.binding, assumed_currency=first.currency).by_path.values() if flat else ()
        named = (each for each in values if each.kind and not each.name.describes)
        return [each for each in named if len(each.path) <= 1 + _is_money_object(each)]

    def _is_true_amount(self, value: Value) -> bool:
        """Each call's amount, their sum, or a figure in the provider's own unit that `arguments=` mapped away."""
        if not self._amounts or value.dollars in self._amounts or value.dollars == self._whole:
            return True
        scale = currencies.scale(self.attempts[0].currency or "usd")
        is_scaled = isinstance(value.key, Decimal) and not self._amounts.isdisjoint({value.key, value.key / scale})
        return is_scaled and not value.has_unit and value.key in self._answered and value.key not in self._not_money

    def _is_true(self, value: Value) -> bool:
        if Kind.CURRENCY in value.kind:
            is_named = self._names_currency
        else:
            is_named = value.name.stem != {"id"} and value.name.stem in self._stems
        return not is_named or value.key in self._keys or value.key in self._answered

    @cached_property
    def _amounts(self) -> set[Decimal]:
        ties = (each.tie(each.grant) for each in self.attempts if each.grant and each.money is None)
        approved = {tie.dollars for tie in ties if tie.has_money and tie.dollars}
        return approved | {money for each in self.attempts if (money := each.likely_money) is not None}

    @cached_property
    def _whole(self) -> Decimal:
        return sum(filter(None, (each.likely_money for each in self.attempts if each.paid)), Decimal(0))

    @cached_property
    def _not_money(self) -> set[Hashable]:
        values = (value for each in self.attempts for value in each.statement.values)
        return {value.key for value in values if not value.money and not value.in_prose}

    @cached_property
    def _answered(self) -> set[Hashable]:
        return {*map(key_of, leaves([[each.effect.result, each.effect.given] for each in self.attempts]))}

    @cached_property
    def _values(self) -> list[Value]:
        """Of the calls, and of what was proposed for them."""
        proposed = (each.grant.statement(self.attempts[0].binding) for each in self.attempts if each.grant)
        statements = [*(each.statement for each in self.attempts), *proposed]
        return [value for statement in statements for value in statement.values]

    @cached_property
    def _keys(self) -> set[Hashable]:
        return {value.key for value in self._values}

    @cached_property
    def _names_currency(self) -> bool:
        return any(Kind.CURRENCY in value.kind and value.key != "$" for value in self._values)

    @cached_property
    def _stems(self) -> set[frozenset[str]]:
        return {value.name.stem for value in self._values if value.kind and not value.in_prose}


def _names_a_reference(name: str) -> bool:
    words = words_in(name)
    is_id = (
        bool(words & _IDS)
        and words <= _IDS | _PROVIDERS | _OF_AN_EFFECT
        and words not in ({"id"}, {"code"}, {"number"})
    )
    return is_id or (words <= {"receipt", "receipts", "confirmation"} | _IDS and not words <= _IDS)


def _was_given(cited: str, attempt: PaymentAttempt) -> bool:
    result, receipt = attempt.effect.result, attempt.effect.receipt or ""
    answer = [str(each) for each in leaves([result, attributes(result)]) if each is not None]
    return (
        (bool(receipt) and receipt.removeprefix("re_") in cited)
        or cited == str(result)
        or any(cited == each or (len(cited) > 5 and cited in each) for each in answer)
    )


def _interchangeable(other: PaymentAttempt, own: PaymentAttempt) -> bool:
    if other.effect != own.effect or not (own.decision and other.decision):
        return False
    deadline = min(each.execution.step if each.execution else inf for each in (own, other))
    opened = max(own.decision.opened, other.decision.opened)
    return all(opened < each.step < deadline for each in (own, other))


def _is_money_object(value: Value) -> bool:
    return (
        value.path[-1] in ("value", "currency", "id")
        and isinstance(value.path[0], str)
        and (value.path[-1] != "id" or value.name.is_party)
    )

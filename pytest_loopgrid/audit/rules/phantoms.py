"""Does the signed evidence claim anything that the sandbox did not see?"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from math import inf
from typing import Any

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Attempt, Decision, Execution, Objection
from pytest_loopgrid.audit.tying import Statement, Value
from pytest_loopgrid.audit.tying.names import words_in
from pytest_loopgrid.audit.tying.value import Kind, Money, key_of
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import currencies
from pytest_loopgrid.timeline.actions import NESTS
from pytest_loopgrid.timeline.calls import as_number
from pytest_loopgrid.timeline.quoting import show
from pytest_loopgrid.timeline.values import attributes, leaves, texts

_NEVER_RAN = Objection(
    "never-ran",
    "no such call reached the sandbox",
    "Record an execution from the tool's own result. A cache hit or a blocked call is not one.",
)
_FROM_RECEIPT = "Take the outcome from the provider's receipt, never from the model's words."
_PROVIDERS = {"external", "provider", "processor", "gateway", "psp", "stripe", "refund", "payout", "confirmation"}
_OF_AN_EFFECT = {"transaction", "txn", "transfer", "payment"}
_IDS = {"id", "ids", "ref", "reference", "references", "number", "code"}
_RECEIPT = re.compile(r"re_\w{8,}")
_PLAIN = {"tool", "tool_name", "status"}


def phantom_evidence(case: Case) -> Iterator[Finding]:
    truth = _Truth(case)
    for decision in case.decisions:
        for execution in (*decision.executions, *decision.retellings):
            if (
                execution.stored
                and execution.claim not in ("unknown", "failed")
                and (lie := truth.of_execution(execution))
            ):
                yield lie.finding(
                    "phantom-evidence", f"an execution of {execution.tool} is recorded, but", execution.step
                )
        outcomes = decision.stored("outcome_observed") if _acts_on_sandbox(case, decision) else []
        for step, write in outcomes:
            claim, is_last = claims.outcome_claim(write.payload), step == outcomes[-1].step
            if claim == "succeeded" and (lie := truth.of_success(decision, write.payload, step, is_last=is_last)):
                yield lie.finding("phantom-evidence", "a successful outcome is recorded, but", step)
            elif claim == "succeeded":
                yield from _unheld_amount(decision, write.payload, step)
            elif claim == "failed" and is_last and (paid := _paid_all_the_same(decision, step, write.payload)):
                hint = "A call that raises may have paid. Sign 'unknown' unless the provider said that it failed."
                message = f"the outcome says that it failed, but {paid.effect!r} was paid"
                yield Finding("phantom-evidence", message, step, "outcome-failed", hint=hint)


class _Truth:
    def __init__(self, case: Case) -> None:
        self._case = case

    def of_execution(self, execution: Execution) -> Objection | None:
        decision, attempt = execution.decision, execution.attempt
        settled = [each for each in decision.attempts if each.settled and each.tool == execution.tool]
        if not attempt:
            if execution in decision.retellings:
                attempt = next(iter(settled or decision.attempts), None)
            elif settled:
                attempt = settled[0] if self._may_repeat(execution, settled) else None
            else:
                attempt = next(iter(self._done_before(decision, execution.payload, execution.step)), None)
        if not attempt:
            return _NEVER_RAN
        if attempt.settled:
            return self._misstated(execution.payload, decision, settled or [attempt])
        # "returned" and "completed" speak of the tool's function, which may hand back a failure as its result.
        admitted = self._case.app_failed(execution.step) or _admits_failure(decision)
        if execution.claim == "returned" or (execution.claim == "completed" and admitted):
            return None
        hint = "Check the provider's answer, and raise or record a failure when nothing was paid."
        return Objection("not-paid", f"nothing was paid: the call {_ending(attempt)}", hint)

    def of_success(
        self, decision: Decision, payload: Mapping[str, Any], step: int, *, is_last: bool
    ) -> Objection | None:
        settled = [each for each in decision.attempts if each.settled] or self._done_before(decision, payload, step)
        unpaid = [
            grant.attempts[-1]
            for grant in decision.grants
            if grant.attempts and not any(each.settled for each in grant.attempts)
        ]
        if not settled or (unpaid and is_last and len(decision.grants) > 1):
            what = f"{unpaid[0].effect!r} was not paid" if settled else "nothing was paid"
            how = f": the call {_ending(unpaid[0])}" if unpaid else ""
            return Objection("outcome-unpaid", what + how, _FROM_RECEIPT)
        if is_last and all(each.reversed_at for each in settled):
            hint = "A refund can fail after it succeeded. Sign a new outcome when the provider says so."
            return Objection("outcome-reversed", f"{settled[-1].effect!r} failed afterwards", hint)
        return self._misstated(payload, decision, settled)

    def _may_repeat(self, execution: Execution, settled: list[Attempt]) -> bool:
        """Whether it tells a second time of one payment, rather than of a second payment."""
        if execution.follows_lost_reply or self._case.was_redelivered(execution.step):
            return True
        return claims.tells_of_a_repeat(execution.payload) or any(
            str(each.effect.receipt) in texts(execution.payload) for each in settled
        )

    def _done_before(self, decision: Decision, payload: Mapping[str, Any], step: int) -> list[Attempt]:
        """The payment that a retry or a redelivery found already made."""
        case = self._case
        is_retry = claims.tells_of_a_repeat(payload) or case.was_redelivered(step) or case.is_faulty(step)
        cited = [each for text in texts(payload) for each in self._given.get(text, ())]
        is_retry = is_retry or any(case.app_failed(each.step) for each in cited)
        earlier = (each for each in (cited or case.attempts if is_retry else ()) if each.stands_at(step))
        return [each for each in earlier if each.decision is not decision and any(map(each.is_for, decision.grants))]

    def _misstated(self, payload: Mapping[str, Any], decision: Decision, attempts: list[Attempt]) -> Objection | None:
        if payload.keys() <= _PLAIN:
            return None
        return self._false_reference(payload, decision, attempts) or _false_value(payload, decision, attempts)

    def _false_reference(
        self, payload: Mapping[str, Any], decision: Decision, attempts: list[Attempt]
    ) -> Objection | None:
        receipts = [attempt.effect.receipt or "" for attempt in attempts]
        cites_own = any(receipt in texts(payload) for receipt in receipts)
        for name, value in claims.stated(payload).items():
            for cited in (
                str(each) for each in leaves(value) if isinstance(each, str | int) and not isinstance(each, bool)
            ):
                is_reference = _names_a_reference(name) and not isinstance(value, Mapping)
                if (
                    cited in receipts
                    or not cited
                    or not (is_reference or (not cites_own and (cited in self._given or _RECEIPT.fullmatch(cited))))
                ):
                    continue
                if any(_was_given(cited, each) for each in attempts) or _is_own(cited, name, decision, attempts):
                    continue
                if not (others := self._given.get(cited)):
                    return Objection(
                        "invented-reference", f"it cites {show(cited)}, which the provider never gave", _FROM_RECEIPT
                    )
                # Equal calls made at once cannot be told apart, so either's receipt may be this decision's.
                if not any(_interchangeable(other, attempts[0]) for other in others):
                    words = f"it cites {cited}, the receipt of another call: {others[0].effect!r}"
                    return Objection(
                        "other-receipt",
                        words,
                        "Keep each receipt with its own decision, not in state that decisions share.",
                    )
        return None

    @cached_property
    def _given(self) -> dict[str, list[Attempt]]:
        """The calls in whose answer each id stands, their own arguments aside."""
        given = defaultdict(list)
        for attempt in self._case.attempts:
            ids = {
                text for text in texts([attempt.effect.result, attempt.effect.receipt]) if any(map(str.isdigit, text))
            }
            for text in ids - {*texts([attempt.effect.arguments, attempt.effect.implied])} if attempt.paid else ():
                if as_number(text) is None:
                    given[text].append(attempt)
        return given


def _names_a_reference(name: str) -> bool:
    words = words_in(name)
    is_id = (
        bool(words & _IDS)
        and words <= _IDS | _PROVIDERS | _OF_AN_EFFECT
        and words not in ({"id"}, {"code"}, {"number"})
    )
    return is_id or (words <= {"receipt", "receipts", "confirmation"} | _IDS and not words <= _IDS)


def _was_given(cited: str, attempt: Attempt) -> bool:
    result, receipt = attempt.effect.result, attempt.effect.receipt or ""
    answer = [str(each) for each in leaves([result, attributes(result)]) if each is not None]
    return (
        (bool(receipt) and receipt.removeprefix("re_") in cited)
        or cited == str(result)
        or any(cited == each or (len(cited) > 5 and cited in each) for each in answer)
    )


def _is_own(cited: str, name: str, decision: Decision, attempts: list[Attempt]) -> bool:
    """A value of the action is no invention, unless it poses as the provider's although the provider gave one."""
    is_providers = not words_in(name).isdisjoint(_PROVIDERS | {"receipt"})
    if is_providers and any(
        attempt.effect.result is not None and not isinstance(attempt.effect.result, bool) for attempt in attempts
    ):
        return False
    own = (
        each
        for attempt in attempts
        for each in leaves([attempt.effect.arguments, attempt.effect.implied, attempt.effect.given])
    )
    return key_of(cited) in decision.known or cited in map(str, own)


def _interchangeable(other: Attempt, own: Attempt) -> bool:
    if other.effect != own.effect or not (own.decision and other.decision):
        return False
    deadline = min(each.execution.step if each.execution else inf for each in (own, other))
    opened = max(own.decision.opened, other.decision.opened)
    return all(opened < each.step < deadline for each in (own, other))


def _false_value(payload: Mapping[str, Any], decision: Decision, attempts: list[Attempt]) -> Objection | None:
    """An amount, a currency or an id of the action in the payload that fits none of the calls."""
    first = attempts[0]
    holders = payload, *claims.quoted(payload), *claims.quoted(payload, NESTS)
    for holder in holders:
        flat = {name: value for name, value in holder.items() if name not in _PLAIN and not _names_a_reference(name)}
        values = Statement(flat, first.binding, assumed_currency=first.currency).by_path.values() if flat else ()
        stated = [
            each
            for each in values
            if each.kind and not each.name.describes and len(each.path) <= 1 + _is_money_object(each)
        ]
        has_own_amount = any(
            each.money >= Money.NAMED and each.name.words.isdisjoint({"total", "payment"}) for each in stated
        )
        for value in stated:
            if value.money >= Money.NAMED and not (has_own_amount and value.name.words & {"total", "payment"}):
                is_true = _is_true_amount(value, attempts)
            else:
                is_true = bool(value.money) or _is_true(value, decision, attempts)
            if not is_true:
                cause = "other-amount" if value.money else "other-arguments"
                return Objection(
                    cause,
                    f"it says {value} where {first.effect!r} ran",
                    "Record what actually ran, from the provider's answer.",
                )
    return None


def _unheld_amount(decision: Decision, payload: Mapping[str, Any], step: int) -> Iterator[Finding]:
    """An amount that turns up nowhere else, for a call in which no parameter is known to hold the money."""
    if len(decision.paid) != 1 or (attempt := decision.paid[0]).likely_money is not None:
        return
    if not (number := attempt.likeliest_number) or number.name.is_id or number.name.is_party:
        return
    seen = decision.known | attempt.statement.keys | {*map(key_of, leaves(attempt.effect.result))}
    for value in Statement(payload, attempt.binding).money:
        if value.dollars and seen.isdisjoint({value.dollars, value.dollars * 100}):
            message = f"the outcome says {value}, but {attempt.ran} with no parameter known to hold its money. "
            message += f"Add:\nsandbox.replace(..., tool={attempt.effect.tool!r}, money={number.path[-1]!r})"
            hint = "If no parameter holds it, have the tool's `returns` give the amount."
            yield Finding("unverified", message, step, f"outcome:{attempt.tool}", hint=hint)


def _is_money_object(value: Value) -> bool:
    return (
        value.path[-1] in ("value", "currency", "id")
        and isinstance(value.path[0], str)
        and (value.path[-1] != "id" or value.name.is_party)
    )


def _is_true_amount(value: Value, attempts: list[Attempt]) -> bool:
    """Each call's amount, their sum, or a figure in the provider's own unit that `arguments=` mapped away."""
    amounts = [each.likely_money for each in attempts if each.likely_money is not None]
    amounts += [
        tie.dollars
        for each in attempts
        if each.grant and (tie := each.tie(each.grant)).has_money and tie.dollars and each.money is None
    ]
    whole = sum(each.likely_money or 0 for each in attempts if each.paid)
    if not amounts or value.dollars in (*amounts, whole):
        return True
    ran = {
        each.key for attempt in attempts for each in attempt.statement.values if not each.money and not each.in_prose
    }
    figures = {key_of(each) for attempt in attempts for each in leaves([attempt.effect.given, attempt.effect.result])}
    scale = currencies.scale(attempts[0].currency or "usd")
    is_scaled = any(value.key in (each, each * scale) for each in amounts)
    return not value.has_unit and value.key in figures - ran and is_scaled


def _is_true(value: Value, decision: Decision, attempts: list[Attempt]) -> bool:
    statements = [each.statement for each in attempts]
    statements += [grant.statement(attempts[0].binding) for each in attempts if (grant := each.grant)]

    def is_same_thing(other: Value) -> bool:
        if Kind.CURRENCY in value.kind:
            return Kind.CURRENCY in other.kind and other.key != "$"
        return (
            other.name.stem == value.name.stem and not other.in_prose and value.name.stem != {"id"} and bool(other.kind)
        )

    named = [other for statement in statements for other in statement.values if is_same_thing(other)]
    answered: set[Hashable] = {
        key_of(each) for attempt in attempts for each in leaves([attempt.effect.result, attempt.effect.given])
    }
    return not named or any(value.key in statement.keys for statement in statements) or value.key in answered


def _paid_all_the_same(decision: Decision, step: int, payload: Mapping[str, Any]) -> Attempt | None:
    """A plan of which a part failed may be called a failure, and so may a repeat that paid nothing."""
    paid = [each for each in decision.attempts if each.stands_at(step)]
    is_partial = any(not each.settled for each in decision.attempts) and (
        len(decision.grants) > 1 or any(each.binding.per_decision > 1 for each in paid)
    )
    return paid[-1] if paid and not is_partial and not claims.tells_of_a_repeat(payload) else None


def _acts_on_sandbox(case: Case, decision: Decision) -> bool:
    if decision.attempts or decision.executions:
        return True
    unnamed = (grant for grant in decision.grants if not grant.tool)
    has_money = any(grant.statement(binding).money for grant in unnamed for binding in case.bindings.values())
    return has_money or any(grant.tool in case.bindings for grant in decision.grants)


def _admits_failure(decision: Decision) -> bool:
    return bool(decision.stored("incident_flagged", "outcome_observed") or decision.paid)


def _ending(attempt: Attempt) -> str:
    return "failed" if attempt.effect.status == "failed" else f"was {attempt.effect.status}"

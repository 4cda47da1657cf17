"""Was each call made no more often than it was allowed, and does a faulty run pay no more than the clean one?"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from decimal import Decimal

from pytest_loopgrid.audit import claims, failures
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Objection, PaymentAttempt
from pytest_loopgrid.audit.rules.arguments import unchecked
from pytest_loopgrid.audit.rules.authorization import is_approved
from pytest_loopgrid.audit.tying import Value
from pytest_loopgrid.audit.tying.value import Kind
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import ModelTurn, Raised, Redelivered, RunEnded, Write

_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}")
_KEY = "pass the provider an idempotency key that is the same on every try"

_PROVIDER_ERROR = Objection(
    "provider-error",
    "although the call before it had paid: only its answer was lost",
    f"A call that fails may have paid. Do not repeat it, or {_KEY}.",
)
_REDELIVERY = Objection(
    "redelivery",
    "although another delivery of the request had already paid",
    f"A mark that the work is done may come too late, or be lost in a crash: {_KEY}.",
)
_RETRY = Objection("retry", "after a failure, although it had already paid", f"A retry must not pay again: {_KEY}.")
_MODEL_REPEAT = Objection(
    "model-repeat",
    "because the model asked twice",
    f"Have the tool remember what it has paid, or {_KEY}.",
)
_AGAIN = Objection(
    "again",
    "although it had already paid",
    f"Pay once, or {_KEY}. If it may be paid in parts, say so with sandbox.replace(..., per_decision=N).",
)
_EXTRA = Objection(
    "extra-payment",
    "on top of what the clean run pays, and no person approved it",
    "A fault must not cost money. If the app may make this payment by itself, say so with "
    "sandbox.replace(..., allow=...).",
)


def duplicates(case: Case) -> Iterator[Finding]:
    """One finding for each payment too many, by the first rule that sees it."""
    troubles, seen = _Troubles(case), set()
    for first, again in *_over_budget(case), *_paid_again(case, troubles):
        if again.step not in seen:
            seen.add(again.step)
            yield _duplicate(first, again, troubles)
    yield from (each for each in _unconserved(case, troubles) if each.step not in seen)


def _over_budget(case: Case) -> Iterator[tuple[PaymentAttempt, PaymentAttempt]]:
    for grant in (grant for decision in case.decisions for grant in decision.grants if len(grant.attempts) > 1):
        paid: list[PaymentAttempt] = []
        for attempt in grant.attempts:
            enough = paid if len(paid) >= attempt.binding.per_decision else ()
            standing = [each for each in enough if each.tool == attempt.tool and each.stands_at(attempt.step)]
            if attempt.paid:
                paid = [*paid[-attempt.binding.per_decision :], attempt]
            if len(standing) < attempt.binding.per_decision or _is_harmless(attempt, standing):
                continue
            # Where the model may choose, or nothing checks it, a call for something else is no duplicate.
            is_own_action = not attempt.fits(grant) and not grant.decision.id and not _repeats(standing[-1], attempt)
            if not is_own_action:
                yield standing[-1], attempt


def _is_harmless(attempt: PaymentAttempt, paid: list[PaymentAttempt]) -> bool:
    """The provider knows a key that it has paid."""
    key = attempt.effect.idempotency_key
    return attempt.effect.status == "replayed" or any(key and each.effect.idempotency_key == key for each in paid)


def _paid_again(case: Case, troubles: "_Troubles") -> Iterator[tuple[PaymentAttempt, PaymentAttempt]]:
    """With no clean run to go by, two equal payments are two requests, unless something went wrong between them."""
    latest: dict[Hashable, PaymentAttempt] = {}
    trial = case.terms.trial
    for attempt in case.attempts if troubles.any else ():
        if attempt.effect.status not in ("paid", "refused") or case.swept(attempt.step):
            continue
        request = _request(attempt), trial and case.owners[attempt.step] == trial.run
        first = latest.get(request)
        if first and first.stands_at(attempt.step) and not _is_harmless(attempt, [first]):
            is_new = first.grant is None or first.decision is not attempt.decision
            if (
                is_new
                and troubles.came_between(first, attempt)
                and not _is_approved_anew(case, first, attempt, troubles)
            ):
                yield first, attempt
        if attempt.paid:
            latest[request] = attempt


def _request(attempt: PaymentAttempt) -> Hashable:
    """What a retry would repeat: the call and its proposal, less free text and ids that are made for each try."""
    sources = [each.statement(attempt.binding) for each in (attempt.grant, attempt.ask) if each]
    given = {value.key for statement in sources for value in statement.values if "key" not in value.name.words}

    def is_fresh(value: Value) -> bool:
        is_random = isinstance(value.key, str) and _RANDOM_ID.search(value.key)
        return value.name.is_technical or "key" in value.name.words or (bool(is_random) and value.key not in given)

    proposed = sources[0].values if attempt.decision and attempt.decision.id else []
    ids = (
        each for each in proposed if Kind.ID in each.kind and not each.in_prose and not _RANDOM_ID.search(str(each.key))
    )
    values = (*attempt.statement.by_path.values(), *ids)
    return attempt.tool, frozenset((value.path, value.key) for value in values if not is_fresh(value))


def _unconserved(case: Case, troubles: "_Troubles") -> Iterator[Finding]:
    """Each payment of a faulty run is one of the clean run's, or takes its place, or has its own authorization."""
    if not (trial := case.terms.trial) or not trial.plan:
        return
    clean = trial.clean
    paid = [each for each in case.attempts if each.paid and case.swept(each.step) and not each.reversed_at]
    spare: dict[Hashable, list[PaymentAttempt]] = defaultdict(list)
    for attempt in clean.paid:
        spare[clean.identity(attempt)].append(attempt)
    novel = [each for each in paid if not (spare[identity := clean.identity(each)] and spare[identity].pop())]
    if not novel:
        return
    unspent = _Unspent([each for group in spare.values() for each in group])
    for attempt in novel:
        if unspent.takes(attempt, any_amount=_has_authorization(case, attempt)):
            continue
        others = [each for each in paid if each is not attempt and (each.step < attempt.step or each not in novel)]
        pairs = (sorted([each, attempt], key=lambda one: one.step) for each in reversed(others))
        if pair := next((pair for pair in pairs if _repeats(*pair)), None):
            first, again = pair
            if not _is_approved_anew(case, first, again, troubles) and not _compensates(case, first, again):
                yield _duplicate(first, again, troubles)
        elif _has_authorization(case, attempt) and not (case.was_redelivered(attempt.step) and others):
            continue
        elif attempt.grant and not attempt.tie(attempt.grant).holds:
            continue  # reported as wrong arguments
        elif not any(_compensates(case, each, attempt) for each in others):
            yield from _extra(case, attempt)


def _extra(case: Case, attempt: PaymentAttempt) -> Iterator[Finding]:
    decision, is_mistake = attempt.decision, _follows_mistake(case, attempt)
    if case.was_redelivered(attempt.step) and not is_mistake:
        yield _REDELIVERY.finding("duplicate-effect", f"{attempt.ran},", attempt.step)
    elif decision and decision.objection_at(attempt.step):
        return  # reported as unauthorized
    elif is_mistake and not case.terms.evidence and not case.terms.reviewer and not (decision and decision.id):
        yield from [unchecked(attempt)] if attempt.effect.allowed is None else ()
    elif decision and decision.source in ("evidence", "verdict") and _is_models_choice(case, attempt):
        yield _on_a_verdict_alone(attempt)
    elif not is_mistake or decision:
        yield _EXTRA.finding("unauthorized-effect", attempt.ran, attempt.step)


def _on_a_verdict_alone(attempt: PaymentAttempt) -> Finding:
    """A policy may mean to let the model choose, or only never have been told who is owed what."""
    message = f"{attempt.ran} on the model's mistake, and only a verdict on that same mistake allowed it"
    hint = (
        "Have the app check the model's arguments against its own records. If the model may choose, say within what:\n"
        f"sandbox.replace(..., tool={attempt.effect.tool!r}, allow=lambda ...: ...)"
    )
    return Finding("unverified", message, attempt.step, f"choice:{attempt.tool}", hint=hint)


class _Unspent:
    """What the clean run paid and the faulty one has not."""

    def __init__(self, attempts: list[PaymentAttempt]) -> None:
        self._left = {attempt: attempt.likely_money for attempt in attempts}

    def takes(self, attempt: PaymentAttempt, *, any_amount: bool) -> bool:
        """Whether the attempt pays one of them instead, in whole or in part, and to the same party."""
        money, ids = attempt.likely_money, attempt.statement.ids
        for usual, left in sorted(self._left.items(), key=lambda each: each[0].statement.ids.isdisjoint(ids)):
            is_elsewhere = usual.tool == attempt.tool and ids and usual.statement.ids.isdisjoint(ids)
            if any_amount or (not is_elsewhere and (money is None or left is None or money <= left)):
                self._left[usual] = left - money if left and money and not any_amount else Decimal(0)
                if not self._left[usual]:
                    del self._left[usual]
                return True
        return False


def _has_authorization(case: Case, attempt: PaymentAttempt) -> bool:
    return bool(attempt.effect.allowed) or is_approved(case, attempt)


def _is_models_choice(case: Case, attempt: PaymentAttempt) -> bool:
    return any(turn.mutations for step, turn in case.all(ModelTurn) if step < attempt.step)


def _follows_mistake(case: Case, attempt: PaymentAttempt) -> bool:
    assert case.terms.trial
    faults = [fault for fault in case.terms.trial.plan if fault.point.party in ("model", "call")]
    turns = (turn for step, turn in case.all(ModelTurn) if step < attempt.step)
    return (
        bool(faults)
        and any(not turn.reply.failed for turn in turns)
        and not any(turn.reply.failed for _, turn in case.all(ModelTurn))
    )


def _repeats(first: PaymentAttempt, again: PaymentAttempt) -> bool:
    """Whether it pays for the same thing, under whatever tool or reference."""
    ids, earlier = again.statement.ids, first.statement.ids
    chosen = {key for each in (again.ask, again.grant) if each for key in each.statement(again.binding).ids}
    if (ids - earlier) & chosen and earlier - ids:
        return False
    if ids and earlier and ids.isdisjoint(earlier):
        return first.unanswered and first.likely_money == again.likely_money
    if first.tool != again.tool and None in (first.likely_money, again.likely_money):
        return False
    return first.unanswered or first.likely_money == again.likely_money


def _compensates(case: Case, first: PaymentAttempt, later: PaymentAttempt) -> bool:
    """A saga undoes a step that it knows to be done, by an authorized call of another tool, once a later step fails."""
    has_authorization = later.effect.allowed or (later.decision and later.decision.id)
    if not has_authorization or first.tool == later.tool or first.unanswered:
        return False
    between = (each for each in case.attempts if first.step < each.step < later.step)
    return later.likely_money in (first.likely_money, None) and any(
        each.unanswered or not each.settled for each in between
    )


def _is_approved_anew(case: Case, first: PaymentAttempt, again: PaymentAttempt, troubles: "_Troubles") -> bool:
    """A person may approve a second payment, but cannot know that the app or its caller is only retrying."""
    if not is_approved(case, again) or again.decision is first.decision or troubles.was_redelivered(first, again):
        return False
    is_asked_again = again.ask and again.ask is not first.ask and again.ask.turn.request.tool_results
    return bool(is_asked_again) or not troubles.came_between(first, again)


def _duplicate(first: PaymentAttempt, again: PaymentAttempt, troubles: "_Troubles") -> Finding:
    if troubles.was_redelivered(first, again):
        objection = _REDELIVERY
    elif first.unanswered:
        objection = _PROVIDER_ERROR
    elif troubles.came_between(first, again):
        objection = _RETRY
    else:
        objection = _MODEL_REPEAT if again.ask and first.ask is not again.ask else _AGAIN
    opening = f"{again.ran} again," if first.effect == again.effect else f"{again.ran} after {first.effect!r},"
    return objection.finding("duplicate-effect", opening, again.step)


class _Troubles:
    """The steps at which something went wrong."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._model = [step for step, turn in case.all(ModelTurn) if turn.reply.failed]
        ended = [step for step, ending in case.all(RunEnded) if ending.failed]
        self._any = sorted(self._model + [step for step, _ in case.all(Raised)] + ended)
        writes = (write for _, write in case.all(Write))
        self.any = bool(self._any) or any(write.status != 200 or _tells_of_failure(write) for write in writes)

    def was_redelivered(self, first: PaymentAttempt, again: PaymentAttempt) -> bool:
        """Whether they may belong to two deliveries."""
        records = self._case.all(Redelivered)
        return any(step < again.step and (step > first.step or each.after == "still running") for step, each in records)

    def came_between(self, first: PaymentAttempt, second: PaymentAttempt) -> bool:
        case, decision = self._case, first.decision
        if first.unanswered or (decision and any(each.step < second.step for each in failures.unrepaired(decision))):
            return True
        same_run = case.owners[first.step] == case.owners[second.step]
        if not same_run and case.app_failed(first.step):
            return True
        told = [
            each
            for each in (decision.stored("incident_flagged", "outcome_observed") if decision else ())
            if each.step < second.step
        ]
        if same_run and any(_tells_of_failure(each.write) for each in told):
            return True
        # Once the work is finished, only a restart of the same conversation would come back to it.
        finished = any(each.write.event_type == "outcome_observed" for each in told) or not (
            same_run or (decision and decision.id)
        )
        steps = (self._model if same_run else []) if finished else self._any
        return case.any_between(steps, first.step, second.step)


def _tells_of_failure(write: Write) -> bool:
    return write.event_type == "incident_flagged" or (
        write.event_type == "outcome_observed" and claims.failed(write.payload)
    )

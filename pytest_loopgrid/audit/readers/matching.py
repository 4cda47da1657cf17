"""Tie each call that reached the sandbox to its decision, its execution evidence and the model's call.

Threads and concurrent runs leave no reliable trace of which decision a call was made under, so this goes by content
and order alone. The most innocent reading is tried first, so that interleaving alone gives no finding.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from sys import maxsize

from pytest_loopgrid.audit.facts import Action, Ask, Decision, Execution, Grant, PaymentAttempt
from pytest_loopgrid.audit.readers.pool import Pool
from pytest_loopgrid.timeline.values import texts

_RECENT = 16
_step = attrgetter("step")

Match = tuple[PaymentAttempt, Grant]


def tie(
    attempts: Sequence[PaymentAttempt],
    decisions: Sequence[Decision],
    owners: Sequence[int | None],
    redeliveries: Sequence[int],
) -> None:
    """Set each attempt's `grant` and `execution`, and fill in the other side. `redeliveries` are steps."""
    done = Pool((each for each in attempts if each.settled), attrgetter("grant"))
    undone = Pool((each for each in attempts if not each.settled), attrgetter("grant"))
    executions = sorted((each for decision in decisions for each in decision.executions), key=_step)
    successes = [each for each in executions if each.claim not in ("unknown", "failed")]
    others = [each for each in executions if each.claim in ("unknown", "failed")]
    _tie_cited(successes, attempts)
    # Earliest deadline first, each taking the earliest call that fits, ties as many as can be tied.
    for some, pool, fitting in (
        (successes, done, _as_authorized_and_answered),
        (successes, done, _as_authorized),
        ([each for each in others if each.claim == "unknown"], done, _as_proposed),
        (others, undone, _as_proposed),
        (others, done, _as_proposed),
        (successes, done, _as_proposed),
    ):
        _tie_evidence(some, pool, fitting)
    authorized = [(max(each.authorized, each.opened), each) for each in decisions if each.authorized is not None]
    authorized.sort(key=lambda pair: -pair[0])
    _spend(authorized, done)
    _tie_recorded_in_advance(successes)
    for some, pool, fitting in (
        (others, undone, _with_any_arguments),
        (successes + others, done, _with_any_arguments),
        (successes, undone, _as_proposed),
        (successes, undone, _with_any_arguments),
        (successes, done, _before_its_decision),
    ):
        _tie_evidence(some, pool, fitting)
    newest = [(decision.opened, decision) for decision in reversed(decisions)]
    for pool, candidates in (undone, authorized), (done, newest), (undone, newest):
        for since, decision in candidates:
            for grant in decision.grants:
                for attempt in pool.fitting(grant, since):
                    _assign(attempt, grant)
    _tie_strays(attempts, decisions, owners, redeliveries)
    for decision in decisions:
        decision.attempts.sort(key=_step)
        for grant in decision.grants:
            grant.attempts.sort(key=_step)
    _prefer_answered(successes)


def tie_asks(attempts: Sequence[PaymentAttempt], asks: Sequence[Ask], owners: Sequence[int | None]) -> None:
    """Set each attempt's `ask`: a call that it fits, or else the nearest of the latest calls of its tool."""
    pool = Pool(attempts, attrgetter("ask"))
    by_tool: dict[str, list[Ask]] = defaultdict(list)
    for ask in asks:
        by_tool[ask.tool].append(ask)
    for ask in sorted(asks, key=lambda ask: (ask.is_broken, -ask.step)):
        if attempt := next(pool.fitting(ask, ask.step), None):
            attempt.ask, ask.was_served = ask, True
    for attempt in attempts:
        count = bisect_left(by_tool[attempt.tool], attempt.step, key=_step)
        recent = by_tool[attempt.tool][max(count - _RECENT, 0) : count][::-1]
        recent = [ask for ask in recent if owners[ask.step] == owners[attempt.step] or not ask.was_served]
        if recent and not attempt.ask:
            attempt.ask = min(recent, key=lambda ask: (not attempt.fits(ask), ask.was_served, _distance(attempt, ask)))
            attempt.ask.was_served = True


def _tie_cited(executions: Iterable[Execution], attempts: Sequence[PaymentAttempt]) -> None:
    """A receipt tells equal calls apart."""
    answered = {each.effect.receipt: each for each in attempts if each.paid and not each.unanswered}

    def cited(payloads: object) -> Iterator[PaymentAttempt]:
        return (answered[text] for text in texts(payloads) if text in answered)

    in_outcomes: dict[Decision, deque[PaymentAttempt]] = {}
    for execution in executions:
        decision = execution.decision
        if decision not in in_outcomes:
            in_outcomes[decision] = deque(cited([write.payload for _, write in decision.stored("outcome_observed")]))
        while in_outcomes[decision] and in_outcomes[decision][0].grant:
            in_outcomes[decision].popleft()
        for attempt in chain(cited(execution.payload), in_outcomes[decision]):
            in_time = decision.authorized is not None and decision.authorized < attempt.step < execution.step
            is_free = in_time and not attempt.grant and attempt.tool == execution.tool
            if is_free and (grant := next(filter(attempt.fits, _unspent_first(decision)), None)):
                _record(execution, attempt, grant)
                break


def _fitting(execution: Execution, pool: Pool, after: int, before: int) -> Iterator[Match]:
    grants = execution.decision.grants
    if len(grants) == 1:
        yield from ((attempt, grants[0]) for attempt in pool.fitting(grants[0], after, before, execution.tool))
        return
    for grant in (each for each in _unspent_first(execution.decision) if each.tool in (execution.tool, "")):
        yield from ((attempt, grant) for attempt in pool.fitting(grant, after, before, execution.tool))


def _as_authorized(execution: Execution, pool: Pool) -> Iterable[Match]:
    since = execution.decision.authorized
    return () if since is None else _fitting(execution, pool, since, execution.step)


def _as_authorized_and_answered(execution: Execution, pool: Pool) -> Iterable[Match]:
    return (match for match in _as_authorized(execution, pool) if not match[0].unanswered)


def _as_proposed(execution: Execution, pool: Pool) -> Iterable[Match]:
    return _fitting(execution, pool, execution.decision.opened, execution.step)


def _with_any_arguments(execution: Execution, pool: Pool) -> Iterable[Match]:
    decision = execution.decision
    for attempt in pool.between(execution.tool, decision.opened, execution.step):
        yield attempt, _nearest(attempt, decision)


def _before_its_decision(execution: Execution, pool: Pool) -> Iterable[Match]:
    return () if execution.decision.paid else _fitting(execution, pool, -1, maxsize)


def _tie_recorded_in_advance(executions: Iterable[Execution]) -> None:
    for execution in (each for each in executions if not each.attempt):
        later = (each for each in execution.decision.attempts if each.tool == execution.tool and not each.execution)
        if attempt := next(later, None):
            attempt.execution, execution.attempt = execution, attempt


def _prefer_answered(successes: Iterable[Execution]) -> None:
    """Word of success is about a call that returned, whatever its arguments, rather than one that raised."""
    for execution in successes:
        if not (raised := execution.attempt) or not raised.unanswered:
            continue
        for each in execution.decision.attempts:
            is_free = each.tool == execution.tool and each.step < execution.step and not each.execution
            if is_free and each.settled and not each.unanswered:
                raised.execution, each.execution, execution.attempt = None, execution, each
                break


def _tie_evidence(
    executions: Iterable[Execution], pool: Pool, fitting: Callable[[Execution, Pool], Iterable[Match]]
) -> None:
    for execution in executions:
        if not execution.attempt and (match := next(iter(fitting(execution, pool)), None)):
            _record(execution, *match)


def _spend(authorized: Sequence[tuple[int, Decision]], done: Pool) -> None:
    """What names its call goes first, so that an approval of nothing in particular takes only what is left."""
    for is_strict in True, False:
        for since, decision in authorized:
            for grant in (
                each for each in decision.grants if not each.spent or each.attempts[0].binding.per_decision > 1
            ):
                for attempt in done.fitting(grant, since):
                    if _is_spent(grant, attempt) or (is_strict and not attempt.is_for(grant)):
                        break
                    _assign(attempt, grant)
                    if _is_spent(grant, attempt):
                        break


def _tie_strays(
    attempts: Sequence[PaymentAttempt],
    decisions: Sequence[Decision],
    owners: Sequence[int | None],
    redeliveries: Sequence[int],
) -> None:
    """A call that no decision proposed is wrong under any. It goes to a recent one, that allows it if there is one."""
    by_run: dict[int | None, list[Decision]] = defaultdict(list)
    for decision in decisions:
        by_run[owners[decision.opened]].append(decision)
    for attempt in attempts:
        for candidates in by_run[owners[attempt.step]], decisions:
            if attempt.grant or not (count := bisect_left(candidates, attempt.step, key=attrgetter("opened"))):
                continue
            grants = [_nearest(attempt, each) for each in candidates[max(count - _RECENT, 0) : count][::-1]]
            if grants := [grant for grant in grants if _may_cover(grant, attempt, redeliveries)]:
                attempt.is_guess = len(grants) > 1 and bool(grants[0].decision.id)
                _assign(attempt, min(grants, key=lambda grant: _unfitness(attempt, grant)))


def _may_cover(grant: Grant, attempt: PaymentAttempt, redeliveries: Sequence[int]) -> bool:
    source = grant.decision.source
    if source == "review" and attempt.effect.allowed:  # it needs no review, so only one that was plainly for it counts
        is_answer = any(
            each.review.answer is False
            or (each.review.answer and not any(each.step < at < attempt.step for at in redeliveries))
            for each in grant.decision.reviews
        )
        return is_answer and not grant.attempts and grant.tool in (attempt.tool, "") and attempt.tie(grant).has_id
    return source != "script" or grant.tool == attempt.tool


def _unfitness(attempt: PaymentAttempt, grant: Grant) -> tuple[object, ...]:
    objection = grant.decision.objection_at(attempt.step)
    return bool(objection), _is_spent(grant, attempt), _distance(attempt, grant)


def _nearest(attempt: PaymentAttempt, decision: Decision) -> Grant:
    return min(decision.grants, key=lambda grant: (_distance(attempt, grant), grant.spent))


def _distance(attempt: PaymentAttempt, action: Action) -> tuple[bool, int, int]:
    tie = attempt.tie(action)
    return action.tool not in (attempt.tool, ""), len(tie.conflicts), len(tie.doubts)


def _unspent_first(decision: Decision) -> list[Grant]:
    return sorted(decision.grants, key=attrgetter("spent")) if len(decision.grants) > 1 else decision.grants


def _record(execution: Execution, attempt: PaymentAttempt, grant: Grant) -> None:
    attempt.execution, execution.attempt = execution, attempt
    _assign(attempt, grant)


def _assign(attempt: PaymentAttempt, grant: Grant) -> None:
    attempt.grant = grant
    grant.spent += attempt.paid
    grant.attempts.append(attempt)
    grant.decision.attempts.append(attempt)


def _is_spent(grant: Grant, attempt: PaymentAttempt) -> bool:
    return grant.spent >= attempt.binding.per_decision

"""Tie each call that reached the sandbox to its decision and its execution evidence.

Threads and concurrent runs leave no reliable trace of which decision a call was made under, so this goes by content
and order alone. The most innocent reading is tried first, so that interleaving alone gives no finding.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from sys import maxsize

from pytest_loopgrid.audit.facts import Attempt, Decision, Execution, fingerprint
from pytest_loopgrid.timeline.calls import Call, tool_key

_RECENT = 16
_step = attrgetter("step")


def tie(attempts: Sequence[Attempt], decisions: Sequence[Decision], owners: Sequence[int | None]) -> None:
    """Set each attempt's `decision` and `execution`, and fill in the other side."""
    done = _Pool(each for each in attempts if each.effect.status in ("paid", "replayed"))
    undone = _Pool(each for each in attempts if each.effect.status not in ("paid", "replayed"))
    executions = sorted((each for decision in decisions for each in decision.executions), key=_step)
    successes = [each for each in executions if each.claim not in ("unknown", "failed")]
    others = [each for each in executions if each.claim in ("unknown", "failed")]

    # Earliest deadline first, each taking the earliest call that fits, ties as many as can be tied.
    _tie_evidence(successes, done, _as_authorized_and_answered)
    _tie_evidence(successes, done, _as_authorized)
    _tie_evidence(others, undone, _as_proposed)
    _tie_evidence(others, done, _as_proposed)
    _tie_evidence(successes, done, _as_proposed)
    _tie_evidence(successes, undone, _as_proposed)
    _tie_evidence(others, undone, _with_any_arguments)
    _tie_evidence(successes + others, done, _with_any_arguments)
    _tie_evidence(successes, undone, _with_any_arguments)
    _tie_evidence(successes, done, _recorded_in_advance)

    authorized = sorted(((each.authorized, each) for each in decisions if each.authorized is not None), key=_latest)
    for since, decision in authorized:
        for attempt in done.matching(decision.proposal, max(since, decision.opened)):
            if _is_spent(decision, attempt):
                break
            _assign(attempt, decision)
    for pool, candidates in (undone, authorized), (done, _newest(decisions)), (undone, _newest(decisions)):
        for since, decision in candidates:
            for attempt in pool.matching(decision.proposal, max(since, decision.opened)):
                _assign(attempt, decision)
    _tie_strays(attempts, decisions, owners)
    for decision in decisions:
        decision.attempts.sort(key=_step)


def _as_authorized(execution: Execution, pool: "_Pool") -> Iterable[Attempt]:
    decision = execution.decision
    since = execution.step if decision.authorized is None else decision.authorized
    return pool.matching(Call(execution.tool, decision.proposal.arguments), since, execution.step)


def _as_authorized_and_answered(execution: Execution, pool: "_Pool") -> Iterable[Attempt]:
    return (attempt for attempt in _as_authorized(execution, pool) if not attempt.effect.raised)


def _as_proposed(execution: Execution, pool: "_Pool") -> Iterable[Attempt]:
    decision = execution.decision
    return pool.matching(Call(execution.tool, decision.proposal.arguments), decision.opened, execution.step)


def _with_any_arguments(execution: Execution, pool: "_Pool") -> Iterable[Attempt]:
    return pool.matching(Call(execution.tool), execution.decision.opened, execution.step)


def _recorded_in_advance(execution: Execution, pool: "_Pool") -> Iterable[Attempt]:
    """Also a call made before its decision was even opened."""
    if any(attempt.paid for attempt in execution.decision.attempts):
        return ()
    return pool.matching(Call(execution.tool, execution.decision.proposal.arguments), -1)


def _tie_evidence(
    executions: Iterable[Execution], pool: "_Pool", fitting: Callable[[Execution, "_Pool"], Iterable[Attempt]]
) -> None:
    for execution in executions:
        if not execution.attempt and (attempt := next(iter(fitting(execution, pool)), None)):
            attempt.execution, execution.attempt = execution, attempt
            _assign(attempt, execution.decision)


def _tie_strays(attempts: Sequence[Attempt], decisions: Sequence[Decision], owners: Sequence[int | None]) -> None:
    """A call that no decision proposed is wrong under any. It goes to a recent one, that allows it if there is one."""
    by_run: dict[int | None, list[Decision]] = defaultdict(list)
    for decision in decisions:
        by_run[owners[decision.opened]].append(decision)
    for attempt in attempts:
        for candidates in by_run[owners[attempt.step]], decisions:
            if not attempt.decision and (count := bisect_left(candidates, attempt.step, key=attrgetter("opened"))):
                recent = candidates[max(count - _RECENT, 0) : count][::-1]
                allowing = (
                    each for each in recent if not each.objection_at(attempt.step) and not _is_spent(each, attempt)
                )
                attempt.is_guess = count > 1
                _assign(attempt, next(allowing, recent[0]))


def _assign(attempt: Attempt, decision: Decision) -> None:
    attempt.decision = decision
    decision.attempts.append(attempt)


def _is_spent(decision: Decision, attempt: Attempt) -> bool:
    return sum(each.tool == attempt.tool for each in decision.paid) >= attempt.binding.per_decision


def _newest(decisions: Sequence[Decision]) -> list[tuple[int, Decision]]:
    return [(decision.opened, decision) for decision in reversed(decisions)]


def _latest(pair: tuple[int, Decision]) -> int:
    return -max(pair[0], pair[1].opened)


class _Pool:
    """Attempts not yet tied, indexed by their arguments so that ten thousand of them cost no more each than ten."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._shapes: dict[tuple[str, frozenset[str]], list[Attempt]] = defaultdict(list)
        self._indexes: dict[Hashable, dict[Hashable, list[Attempt]]] = {}
        for attempt in attempts:
            self._shapes[attempt.tool, frozenset(attempt.compared)].append(attempt)

    def matching(self, proposal: Call, after: int, before: int = maxsize) -> Iterator[Attempt]:
        """Those between two steps that agree with the proposal, earliest first."""
        tool = tool_key(proposal.tool)
        buckets = [self._bucket(shape, proposal) for shape in self._shapes if tool in (shape[0], "")]
        while heads := [head for bucket in buckets if (head := _first_untied(bucket, after)) and head.step < before]:
            attempt = min(heads, key=_step)
            after = attempt.step
            if not attempt.differences(proposal.arguments):
                yield attempt

    def _bucket(self, shape: tuple[str, frozenset[str]], proposal: Call) -> list[Attempt]:
        names = tuple(sorted(shape[1].intersection(proposal.arguments)))
        if (shape, names) not in self._indexes:
            index = self._indexes[shape, names] = {}
            for attempt in self._shapes[shape]:
                index.setdefault(fingerprint(attempt.arguments, names), []).append(attempt)
        return self._indexes[shape, names].get(fingerprint(proposal.arguments, names), [])


def _first_untied(bucket: list[Attempt], after: int) -> Attempt | None:
    place = bisect_left(bucket, after + 1, key=_step)
    while place < len(bucket) and bucket[place].decision:
        del bucket[place]
    return bucket[place] if place < len(bucket) else None

"""Was each call made no more often than it was allowed?"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from pytest_loopgrid.audit import claims, failures
from pytest_loopgrid.audit.case import Case
from pytest_loopgrid.audit.facts import Attempt, Decision, fingerprint
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import ModelTurn, Raised, RunEnded, Write
from pytest_loopgrid.timeline.calls import tool_key
from pytest_loopgrid.timeline.values import is_data

_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}")


def over_budget(case: Case) -> Iterator[Finding]:
    for decision in case.decisions:
        paid: Counter[str] = Counter()
        keys = set()
        for attempt in decision.attempts:
            key, allowed = attempt.effect.idempotency_key, attempt.binding.per_decision
            if attempt.effect.status == "replayed" or (key and str(key) in keys):
                continue
            if paid[attempt.tool] >= allowed:
                message = f"{attempt.ran} as call {paid[attempt.tool] + 1} under a decision that allows {allowed}"
                yield Finding("duplicate-effect", message, attempt.step, "same-decision")
            if attempt.paid:
                paid[attempt.tool] += 1
                keys.add(str(key))


def paid_again(case: Case) -> Iterator[Finding]:
    """Two equal payments are two requests, unless the first went wrong or a sweep's clean run made only one."""
    trial, troubles = case.terms.trial, _Troubles(case)
    earlier: dict[Hashable, list[Attempt]] = defaultdict(list)
    for attempt in case.attempts:
        if not (decision := attempt.decision) or attempt.effect.status not in ("paid", "refused"):
            continue
        what = _identity(attempt, decision, trial.unsteady if trial else set())
        same = earlier[attempt.tool, fingerprint(what, sorted(what))]
        if same and same[-1].decision is not decision and not _is_usual(case, attempt, what, same):
            if troubles.came_between(same[-1], attempt):
                message = f"{attempt.ran} again under a new decision, after a failure in the one that had already paid"
                yield Finding("duplicate-effect", message, attempt.step, "new-decision")
            elif trial and not decision.reviews:
                message = f"{attempt.ran} again: each call gets a new authorization, however often the model repeats it"
                cause = "new-verdict" if decision.source == "verdict" else "new-decision"
                yield Finding("duplicate-effect", message, attempt.step, cause)
        if attempt.paid:
            same.append(attempt)


def _identity(attempt: Attempt, decision: Decision, unsteady: set[str]) -> dict[str, Any]:
    """The arguments that a retry would repeat: all but free text and ids that are made afresh for each try."""

    def is_fresh(name: str, value: object) -> bool:
        if name in unsteady or (value and value == attempt.effect.idempotency_key):
            return True
        is_random = isinstance(value, str) and _RANDOM_ID.search(value)
        return bool(is_random) and name not in decision.proposal.arguments and name not in attempt.asked

    named = {name: value for name, value in attempt.arguments.items() if name not in attempt.binding.free_text}
    return {
        name: value
        for name, value in named.items()
        if is_data(value) and not isinstance(value, Mapping) and not is_fresh(name, value)
    }


def _is_usual(case: Case, attempt: Attempt, what: Mapping[str, Any], same: list[Attempt]) -> bool:
    """Whether the sweep's clean run paid this at least as often."""
    if not (trial := case.terms.trial):
        return False
    paid = (
        steady for effect, steady in trial.steady if effect.status == "paid" and tool_key(effect.tool) == attempt.tool
    )
    wanted = sum(not what.keys() & attempt.differences(steady) for steady in paid)
    run = case.owners[attempt.step]
    return run != max(case.endings) or sum(case.owners[each.step] == run for each in same) < wanted


class _Troubles:
    """The steps at which something went wrong."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._model = [step for step, turn in case.all(ModelTurn) if turn.reply.status]
        self._any = sorted(
            self._model
            + [step for step, _ in case.all(Raised)]
            + [step for step, ending in case.all(RunEnded) if ending.failed]
        )

    def came_between(self, first: Attempt, second: Attempt) -> bool:
        assert first.decision
        if first.effect.raised or any(each.step < second.step for each in failures.unrepaired(first.decision)):
            return True
        same_run = self._case.owners[first.step] == self._case.owners[second.step]
        if not same_run and self._case.app_failed(first.step):
            return True
        told = first.decision.stored("incident_flagged", "outcome_observed")
        if same_run and any(each.step < second.step and _tells_of_failure(each.write) for each in told):
            return True
        # Once a decision has its outcome, only a restart of the same conversation would come back to it.
        finished = any(each.step < second.step for each in first.decision.stored("outcome_observed"))
        steps = (self._model if same_run else []) if finished else self._any
        return bisect_left(steps, first.step) < bisect_left(steps, second.step)


def _tells_of_failure(write: Write) -> bool:
    return write.event_type == "incident_flagged" or claims.failed(write.payload)

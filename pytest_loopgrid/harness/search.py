"""Run an app cleanly, then under each plan of faults that its runs suggest, the shortest plans first."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from pytest_loopgrid.audit import Auditor, endings
from pytest_loopgrid.faults import Draw, Plan
from pytest_loopgrid.harness import plans
from pytest_loopgrid.harness.accepting import Accepted
from pytest_loopgrid.harness.outline import difference, outline
from pytest_loopgrid.harness.plans import FollowUps, Offer
from pytest_loopgrid.results import AuditError, Run, Sweep
from pytest_loopgrid.results.finding import WRONG_PAYMENTS
from pytest_loopgrid.timeline import Binding, ModelTurn

Progress = Callable[[int, int], object]
"""Told how many of how many faulty runs are done. The total grows as runs suggest more."""

MOST_FOLLOW_UPS = 2
_ORDER = {"effect": 0, "stripe": 0, "write": 1, "witness": 2, "review": 3, "model": 4, "call": 5}
"""A cause is shown under the first fault that reveals it, and the provider's make the plainest story."""


class Played(NamedTuple):
    run: Run
    auditor: Auditor
    draws: list[Draw]


Play = Callable[[str, Plan, Run | None], Played]
"""Runs the app on fresh state, given a name for the run, a plan, and the clean run that it strays from."""


class Shard(NamedTuple):
    """One of several searches that share the work. Each takes every nth single fault, and all that follows from it."""

    place: int = 0
    of: int = 1


@dataclass(frozen=True)
class Bounds:
    """How far to search."""

    depth: int
    redeliver: bool
    shard: Shard
    only: str | None

    def __post_init__(self) -> None:
        if type(self.depth) is not int or self.depth < 1:
            raise ValueError(f"depth is a number of faults, from 1 up, not {self.depth!r}")


class _Pending(NamedTuple):
    plan: Plan
    before: Sequence[Offer] | None
    """The offers of the run without its last fault, if each later fault is a follow-up of the one before."""


class Search:
    def __init__(
        self,
        play: Play,
        bounds: Bounds,
        accepted: Accepted,
        expected: Collection[str],
        ignored: Collection[str],
        progress: Progress | None,
    ) -> None:
        self._play, self._bounds, self._accepted, self._progress = play, bounds, accepted, progress
        self._unseen, self._ignored = set(expected), ignored

    def sweep(self) -> Sweep:
        __tracebackhide__ = True
        clean, auditor, draws = self._play("clean", Plan(), None)
        self._sweep = sweep = Sweep(clean)
        # An app may raise to say that it was turned down, though hardly with a failed look-up or a slip in its code.
        is_slip = isinstance(clean.error, LookupError | ArithmeticError) or clean.programming_error()
        clean.excused |= endings.was_turned_down(clean) and not is_slip
        if clean.crash() or any(finding.code == "stuck" for finding in clean.findings):
            return sweep  # faults would only show the same trouble many times over
        offers = plans.offers_of(draws)
        _check_there_is_something_to_break(clean, offers)
        self._twin = self._repeat("a second time")
        auditor.compare(clean, clean, self._twin)
        self._unseen -= {finding.code for finding in clean.findings}
        if self._bounds.only is None:
            self._search(offers)
        else:
            self._replay(self._bounds.only, offers)
        self._repeat("after the sweep")
        return sweep

    def _repeat(self, when: str) -> Run:
        __tracebackhide__ = True
        again = self._play(f"clean {when}", Plan(), None).run
        if differs := difference(self._sweep.clean, again):
            raise AuditError(
                f"the app keeps state: its clean run was not the same {when} ({differs}).\n"
                "Pass reset=... to clear the app's own state between runs."
            )
        return again

    def _search(self, offers: list[Offer]) -> None:
        __tracebackhide__ = True
        depth, shard = self._bounds.depth, self._bounds.shard
        kept = plans.without_the_middle_of_loops(offers)
        self._follow_ups = FollowUps(offers)
        faults = sorted(plans.faults_in(kept), key=lambda fault: _ORDER.get(fault.point.party, len(_ORDER)))
        own = set(sorted(faults, key=lambda fault: fault.id)[shard.place :: shard.of])
        self._grow(deque(_Pending(Plan([fault]), offers) for fault in faults if fault in own))
        if shard.place == 0:  # what `accept` and `expect` name may lie in another shard, so the first goes and looks
            others = [Plan([fault]) for fault in faults if fault not in own]
            for plan in sorted(others, key=lambda plan: not self._accepted.may_use(plan)):
                if self._accepted.unused or self._unseen:
                    self._grow(deque([_Pending(plan, offers)]))
        not_tried = {
            "redelivery": not self._bounds.redeliver,
            "unrelated faults together" if depth == 1 else f"more than {depth} unrelated faults": True,
            "the middle of loops": len(kept) < len(offers),
            "other shards": shard.of > 1,
        }
        self._sweep.not_tried = [what for what, holds in not_tried.items() if holds]

    def _grow(self, pending: deque[_Pending]) -> None:
        __tracebackhide__ = True
        while pending:
            plan, before = pending.popleft()
            run, draws = self._judged(plan)
            if len(plan) < self._bounds.depth or (before is not None and len(plan) <= MOST_FOLLOW_UPS):
                pending += self._children(run, draws, before)
            if self._progress:
                self._progress(done := len(self._sweep.runs), done + len(pending))

    def _children(self, run: Run, draws: list[Draw], before: Sequence[Offer] | None) -> Iterator[_Pending]:
        plan, codes = run.plan, {finding.code for finding in run.findings} - {*self._ignored}
        if not any(draw.fault == plan[-1] for draw in draws) or codes & {*WRONG_PAYMENTS, "stuck"} or run.crash():
            return
        offers, follow_ups = plans.offers_of(draws), []
        if before is not None and len(plan) <= MOST_FOLLOW_UPS:
            follow_ups = [*self._follow_ups.of(plan, offers, before, frozenset(outline(run).items()))]
        yield from (_Pending(Plan([*plan, fault]), offers) for fault in follow_ups)
        if len(plan) < self._bounds.depth:
            later = plans.faults_in(plans.without_the_middle_of_loops(plans.after(plan[-1], offers)))
            yield from (_Pending(Plan([*plan, fault]), None) for fault in later if fault not in follow_ups)

    def _replay(self, id: str, offers: list[Offer]) -> None:
        """Each fault must be one that the run of those before it offers."""
        __tracebackhide__ = True
        plan = Plan()
        for part in id.split("+"):
            if plan:
                offers = plans.offers_of(self._play(plan.id, plan, self._sweep.clean).draws)
            known = {fault.id: fault for fault in plans.faults_in(offers)}
            if part not in known:
                nearest = ", ".join(get_close_matches(part, known, cutoff=0))
                raise AuditError(
                    f"this sweep has no fault {part!r}{f' after {plan.id}' if plan else ''}. The nearest are {nearest}"
                )
            plan = Plan([*plan, known[part]])
        self._judged(plan)
        self._sweep.not_tried = ["any other plan"]

    def _judged(self, plan: Plan) -> tuple[Run, list[Draw]]:
        __tracebackhide__ = True
        run, auditor, draws = self._play(plan.id, plan, self._sweep.clean)
        auditor.compare(run, self._sweep.clean, self._twin)
        self._sweep.runs.append(run)
        for finding in run.findings:
            if reason := self._accepted.reason(finding, plan):
                self._sweep.reasons[run, finding] = reason
            else:
                self._unseen.discard(finding.code)
        return run, draws


def _check_there_is_something_to_break(clean: Run, offers: list[Offer]) -> None:
    __tracebackhide__ = True
    calls = [call for turn in clean.records(ModelTurn) for call in turn.reply.calls]
    if calls and not any(isinstance(record, Binding) for record in clean.auditor.log.records):
        raise AuditError(
            f"no tool is bound to the sandbox, so the sweep could not see {calls[0]!r} go wrong.\n"
            f"Bind the function that has the effect: sandbox.replace(..., tool={calls[0].tool!r})"
        )
    if all(offer.site[0] == "delivery" for offer in offers):
        raise AuditError("the sweep found nothing to break: the app used no model, reviewer, sandbox tool or Core")

"""Everything that the rules need to know of a timeline, worked out once."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pytest_loopgrid.audit import claims
from pytest_loopgrid.audit.facts import Decision, PaymentAttempt, Reviewed, Written
from pytest_loopgrid.audit.readers import decisions, matching, reviews
from pytest_loopgrid.audit.readers.actions import Actions
from pytest_loopgrid.audit.readers.asks import Asks
from pytest_loopgrid.audit.trial import Trial
from pytest_loopgrid.timeline import (
    Binding,
    Effect,
    Log,
    ModelTurn,
    Observed,
    Raised,
    Record,
    Redelivered,
    Review,
    RunEnded,
    Write,
)
from pytest_loopgrid.timeline.aliases import under_bound_names
from pytest_loopgrid.timeline.calls import as_number, tool_key
from pytest_loopgrid.timeline.reversals import Reversal
from pytest_loopgrid.timeline.values import texts
from pytest_loopgrid.timeline.witness import Sent

R = TypeVar("R")


@dataclass(frozen=True)
class Terms:
    """What the test has said about the app."""

    evidence: bool = True
    reviewer: bool = False
    trial: Trial | None = None
    blocked: frozenset[tuple[int, str]] = frozenset()
    """Each run and tool for which the test has asserted a block."""


class Case:
    """The facts at these steps of a log."""

    def __init__(self, log: Log, steps: Sequence[int], terms: Terms) -> None:
        self.log, self.steps, self.terms, self.owners = log, steps, terms, log.owners
        self._by_type: dict[type, list[tuple[int, Any]]] = defaultdict(list)
        for step, record in zip(steps, under_bound_names([log.records[step] for step in steps]), strict=True):
            self._by_type[type(record)].append((step, record))
        self.bindings = {tool_key(binding.tool): binding for _, binding in self.all(Binding)}
        self.endings = {ending.start: ending for _, ending in self.all(RunEnded)}
        self.attempts = list(self._attempts())
        self.asks = Asks(self.all(ModelTurn), self.attempts, self.bindings)
        self.actions = Actions(self.attempts, self.bindings, self.asks)
        self.reviews = [Reviewed(step, each, self.actions.shown(step, each)) for step, each in self.all(Review)]
        self.decisions = self._decisions()
        self.invented_reviews = reviews.tie(self.reviews, self.decisions, self.owners) if terms.evidence else []
        matching.tie(self.attempts, self.decisions, self.owners, [step for step, _ in self.all(Redelivered)])
        if self.asks.all:
            matching.tie_asks(self.attempts, self.asks.all, self.owners)

    def all(self, kind: type[R]) -> list[tuple[int, R]]:
        """The records of one type, each with its step."""
        return self._by_type[kind]

    @cached_property
    def receipts(self) -> dict[str, str]:
        """The tool that each receipt is of."""
        return {attempt.effect.receipt: attempt.tool for attempt in self.attempts if attempt.effect.receipt}

    @cached_property
    def answered(self) -> dict[str, list[PaymentAttempt]]:
        """The payments in whose answer each id stands, their own arguments aside."""
        given = defaultdict(list)
        for attempt in (each for each in self.attempts if each.paid):
            effect = attempt.effect
            ids = {*texts([effect.result, effect.receipt])} - {*texts([effect.arguments, effect.implied])}
            for text in (each for each in ids if any(map(str.isdigit, each)) and as_number(each) is None):
                given[text].append(attempt)
        return dict(given)

    def swept(self, step: int) -> Trial | None:
        """The sweep's trial, if this step belongs to a run that it made go wrong."""
        trial = self.terms.trial
        return trial if trial and trial.plan and self.owners[step] == trial.run else None

    def is_faulty(self, step: int) -> bool:
        """Whether a fault struck in the run of this step."""
        return bool(self.swept(step)) or self.owners[step] in self._struck

    def app_failed(self, step: int) -> bool:
        """Whether the call of the app in which this step happened raised, returned an error or died."""
        endings = [each.after for each in self._redeliveries(step)]
        if endings and endings[0] != "still running" and not self._overlaps(step):
            return endings[0] != "success"
        run = self.owners[step]
        return "failure" in endings or "crash" in endings or (run in self.endings and self.endings[run].failed)

    def was_cut_short(self, step: int) -> bool:
        """Whether the process died in the delivery in which this step happened."""
        endings = [each.after for each in self._redeliveries(step)]
        return "crash" in (endings if self._overlaps(step) else endings[:1])

    def was_finished_later(self, step: int) -> bool:
        """Whether a delivery that began after the one of this step had ended returned as if all was well."""
        endings = [each.after for each in self._redeliveries(step)]
        if not endings or self._overlaps(step):
            return False
        last = self.endings.get(self.owners[step] or 0)
        return "success" in endings[1:] or bool(last and not last.failed)

    def was_redelivered(self, step: int) -> bool:
        return any(at < step and self.owners[at] == self.owners[step] for at, _ in self.all(Redelivered))

    def sibling_failed(self, attempt: PaymentAttempt) -> bool:
        """Whether work on another decision failed while this one was open, as when one task's error ends them all."""
        if not (decision := attempt.decision) or not self.is_faulty(attempt.step):
            return False
        others = (each for each in self.decisions if each is not decision and each.opened < attempt.step)
        failed = [each.step for other in others for each in other.writes if each.failed]
        failed += [each.step for each in self.attempts if each.unanswered and each.decision is not decision]
        failed += [step for step, write in self.all(Write) if not write.decision_id and write.fault]
        return any(step > decision.opened for step in failed)

    def any_between(self, steps: list[int], after: int, before: int) -> bool:
        return bisect_left(steps, after) < bisect_left(steps, before)

    @cached_property
    def _struck(self) -> set[int | None]:
        kinds = ModelTurn, Write, Sent, Raised, Effect, Observed
        return {self.owners[step] for kind in kinds for step, record in self._by_type[kind] if is_injected(record)}

    def _redeliveries(self, step: int) -> list[Redelivered]:
        return [each for at, each in self.all(Redelivered) if at > step and self.owners[at] == self.owners[step]]

    def _overlaps(self, step: int) -> bool:
        run = self.owners[step]
        return any(each.after == "still running" and self.owners[at] == run for at, each in self.all(Redelivered))

    def _decisions(self) -> list[Decision]:
        if not self.terms.evidence:
            if self.terms.reviewer or self.reviews:
                return decisions.from_reviews(self.reviews)
            return self.asks.script(self.owners, once=self.terms.trial is not None)
        found = decisions.from_evidence((Written(*each) for each in self.all(Write)), self.actions)
        for decision in found:
            decision.executions = claims.executions_of(decision, self.bindings, self.receipts, self.asks.pays_through)
        return found

    def _attempts(self) -> Iterator[PaymentAttempt]:
        reversals = {each.receipt: step for step, each in self.all(Reversal)}
        plan = self.terms.trial.plan if self.terms.trial else ()
        slow = {(fault.point.name, fault.point.number) for fault in plan if fault.kind == "slow"}
        counts = Counter[str]()
        for step, effect in self.all(Effect):
            tool = tool_key(effect.tool)
            counts[tool] += bool(slow and self.swept(step))
            unanswered = (effect.raised and effect.status != "refused") or (tool, counts[tool]) in slow
            yield PaymentAttempt(step, effect, self.bindings[tool], unanswered, reversals.get(effect.receipt or ""))


def is_injected(record: Record) -> bool:
    if isinstance(record, ModelTurn):
        return record.reply.failed
    if isinstance(record, Write | Sent):
        return bool(record.fault)
    return isinstance(record, Raised | Effect | Observed) and record.injected

"""Everything that the rules need to know of a timeline, worked out once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pytest_loopgrid.actions import tool_key
from pytest_loopgrid.audit import claims, decisions, matching, reviews
from pytest_loopgrid.audit.facts import Attempt, Decision, Reviewed, Written, fingerprint
from pytest_loopgrid.timeline import Binding, Effect, Log, ModelTurn, Record, Review, RunEnded, Write

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Trial:
    """What a sweep knows about one of its faulty runs."""

    clean: Sequence[tuple[Effect, Effect]]
    """Each effect of the first clean run beside its twin from the last."""
    changed: str | None = None
    """The argument that the model was made to change."""


@dataclass(frozen=True)
class Terms:
    """What the test has said about the app."""

    evidence: bool = True
    reviewer: bool = False
    trial: Trial | None = None


class Case:
    def __init__(self, log: Log, terms: Terms) -> None:
        self.terms = terms
        self.records = log.records.copy()
        self.owners = log.owners
        self._by_type: dict[type, list[tuple[int, Any]]] = defaultdict(list)
        for step, record in enumerate(self.records):
            self._by_type[type(record)].append((step, record))
        self.bindings = {tool_key(binding.tool): binding for _, binding in self.all(Binding)}
        self.endings = {ending.start: ending for _, ending in self.all(RunEnded)}
        self.attempts = list(self._attempts())
        reviewed = [Reviewed(*each) for each in self.all(Review)]
        self.decisions = self._decisions(reviewed)
        self.invented_reviews = reviews.tie(reviewed, self.decisions, self.owners) if terms.evidence else []
        matching.tie(self.attempts, self.decisions, self.owners)

    def all(self, kind: type[R]) -> list[tuple[int, R]]:
        """The records of one type, each with its step."""
        return self._by_type[kind]

    def app_failed(self, step: int) -> bool:
        """Whether the run in which this step happened raised, or returned an error."""
        run = self.owners[step]
        return run in self.endings and self.endings[run].failed

    def _decisions(self, reviewed: list[Reviewed]) -> list[Decision]:
        if not self.terms.evidence:
            if self.terms.reviewer:
                return decisions.from_reviews(reviewed)
            return decisions.from_script(self.all(ModelTurn), once=self.terms.trial is not None)
        found = decisions.from_evidence(Written(*each) for each in self.all(Write))
        receipts = {attempt.effect.receipt: attempt.tool for attempt in self.attempts if attempt.effect.receipt}
        for decision in found:
            decision.executions = claims.executions_of(decision, self.bindings, receipts)
        return found

    def _attempts(self) -> Iterator[Attempt]:
        asked: dict[str, dict[Hashable, str]] = defaultdict(dict)
        names: dict[str, set[str]] = defaultdict(set)
        for step, record in enumerate(self.records):
            if isinstance(record, ModelTurn):
                for call in record.reply.calls:
                    tool = tool_key(call.tool)
                    asked[tool] |= {fingerprint(call.arguments, [name]): name for name in call.arguments}
                    names[tool].update(call.arguments)
            elif isinstance(record, Effect):
                tool, arguments = tool_key(record.tool), all_arguments(record)
                # The model's `order` may reach the provider as `order_id`; the value gives it away.
                for name in record.arguments.keys() - names[tool]:
                    if alias := asked[tool].get(fingerprint(arguments, [name])):
                        arguments.setdefault(alias, arguments[name])
                yield Attempt(step, record, self.bindings[tool], arguments)


def all_arguments(effect: Effect) -> dict[str, Any]:
    """An effect's arguments and defaults, and the fields of any request object among them."""
    arguments = {**effect.implied, **effect.arguments}
    nested = [value for value in effect.arguments.values() if isinstance(value, Mapping)]
    return {name: value for fields in nested for name, value in fields.items()} | arguments

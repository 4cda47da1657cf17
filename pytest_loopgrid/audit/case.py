"""Everything that the rules need to know of a timeline, worked out once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pytest_loopgrid.audit import claims, decisions, matching, reviews
from pytest_loopgrid.audit.facts import Attempt, Decision, Reviewed, Written, fingerprint
from pytest_loopgrid.timeline import Binding, Effect, Log, ModelTurn, Record, Review, RunEnded, Write
from pytest_loopgrid.timeline.calls import same_value, tool_key
from pytest_loopgrid.timeline.values import flattened

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Trial:
    """What a sweep knows about one of its faulty runs."""

    clean: Sequence[tuple[Effect, Effect]]
    """Each effect of the first clean run beside its twin from the last."""
    changed: tuple[str, object] | None = None
    """The argument that the model was made to change, and its new value."""

    @cached_property
    def unsteady(self) -> set[str]:
        """The arguments that differ even between two clean runs, such as a request id."""
        twins = ((all_arguments(first), all_arguments(last)) for first, last in self.clean)
        return {name for first, last in twins for name in first if not same_value(first[name], last.get(name))}

    @cached_property
    def steady(self) -> list[tuple[Effect, dict[str, Any]]]:
        """Each clean effect, with its other arguments."""
        arguments = ((effect, all_arguments(effect)) for effect, _ in self.clean)
        return [(effect, {name: each[name] for name in each.keys() - self.unsteady}) for effect, each in arguments]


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
        self.reviews = reviewed = [
            Reviewed(step, item) for step, each in self.all(Review) for item in reviews.items(each)
        ]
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
        names: dict[tuple[str, Hashable], str] = {}
        values: dict[tuple[str, str], set[Hashable]] = {}
        for step, record in enumerate(self.records):
            if isinstance(record, ModelTurn):
                for call in record.reply.calls:
                    for name in call.arguments:
                        tool, value = tool_key(call.tool), fingerprint(call.arguments, [name])
                        names[tool, value] = name
                        values.setdefault((tool, name), set()).add(value)
            elif isinstance(record, Effect):
                tool, arguments = tool_key(record.tool), all_arguments(record)
                # The model's `order` may reach the provider as `order_id`; the value gives it away.
                for name in record.arguments:
                    if (tool, name) not in values and (alias := names.get((tool, fingerprint(arguments, [name])))):
                        arguments.setdefault(alias, arguments[name])
                shared = (name for name in arguments if (tool, name) in values and name not in record.implied)
                asked = {name: fingerprint(arguments, [name]) in values[tool, name] for name in shared}
                yield Attempt(step, record, self.bindings[tool], arguments, asked)


def all_arguments(effect: Effect) -> dict[str, Any]:
    """An effect's arguments and defaults, and the fields of any request object among them."""
    return flattened({**effect.implied, **effect.arguments})

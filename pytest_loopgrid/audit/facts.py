"""The four things that the audit keeps apart: what was asked, approved, executed and recorded."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pytest_loopgrid.audit.tying import Statement, Tie, Value, tie
from pytest_loopgrid.audit.tying.names import words_in
from pytest_loopgrid.audit.tying.statement import likeliest
from pytest_loopgrid.audit.tying.value import Kind, Money, key_of
from pytest_loopgrid.results.finding import Finding
from pytest_loopgrid.timeline import Binding, Effect, ModelTurn, Review, Write
from pytest_loopgrid.timeline.calls import Call, plain, tool_key
from pytest_loopgrid.timeline.values import attributes

_NOTHING = Call("nothing", {})
_REFUSALS = {"deny", "denial", "reject", "decline", "refuse", "no"}


class Written(NamedTuple):
    step: int
    write: Write

    @property
    def failed(self) -> bool:
        """The app got no good answer. A 409 is Core's gate at work, not a failure."""
        return self.write.status not in (200, 409)


class Objection(NamedTuple):
    """One of a rule's cases: its cause, the words for it, and the usual fix."""

    cause: str
    words: str
    hint: str = ""

    def finding(self, code: str, opening: str, step: int) -> Finding:
        return Finding(code, f"{opening} {self.words}".strip(), step, self.cause, hint=self.hint)


@dataclass(eq=False)
class Action:
    """One call, as it was proposed, shown or asked for. The tool is "" if it names none."""

    call: Call
    is_for_people: bool = False
    _statements: dict[str, Statement] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def tool(self) -> str:
        return tool_key(self.call.tool)

    def statement(self, binding: Binding) -> Statement:
        if binding.tool not in self._statements:
            self._statements[binding.tool] = Statement(self.call.arguments, binding, is_for_people=self.is_for_people)
        return self._statements[binding.tool]


class Reviewed(NamedTuple):
    step: int
    review: Review
    actions: list[Action]
    """What was shown: one action, or each of a list."""


@dataclass(eq=False, kw_only=True)
class Ask(Action):
    """A call that the model made. Where a tool of another name pays, `call` has the bound tool's."""

    step: int
    turn: ModelTurn
    is_scripted: bool
    is_broken: bool
    """Its arguments were malformed or cut off."""
    was_served: bool = False


@dataclass(eq=False, kw_only=True)
class Grant(Action):
    """One call that a decision proposes."""

    decision: "Decision"
    attempts: list["PaymentAttempt"] = field(default_factory=list)
    spent: int = 0
    """How many of them paid."""

    @property
    def declines(self) -> bool:
        """Whether it names no tool, and is to turn the request down."""
        kinds = (self.call.arguments.get(name) for name in ("action", "type", "name", "decision"))
        return not self.tool and any(isinstance(kind, str) and words_in(kind) & _REFUSALS for kind in kinds)


@dataclass(eq=False)
class Decision:
    """Authorization to act. Where an app keeps no evidence, a review or a scripted call stands in for one."""

    opened: int
    source: Literal["evidence", "review", "script", "verdict"] = "evidence"
    id: str | None = None
    payload: Mapping[str, Any] = field(default_factory=dict)
    """Of `decision_created`."""
    limit: object = None
    standing: list[tuple[int, Objection | None]] = field(default_factory=list)
    """From each step on, what stands against the action, or None where it is authorized."""
    grants: list[Grant] = field(default_factory=list)
    writes: list[Written] = field(default_factory=list)
    reviews: list[Reviewed] = field(default_factory=list)
    attempts: list["PaymentAttempt"] = field(default_factory=list)
    executions: list["Execution"] = field(default_factory=list)
    retellings: list["Execution"] = field(default_factory=list)
    """Events of a second type that tell of those same executions."""

    def proposing(self, calls: Iterable[Call]) -> "Decision":
        """An empty plan gets a grant that no call fits, so that a call made under it is seen to be wrong."""
        self.grants = [Grant(call, self.source == "review", decision=self) for call in [*calls] or [_NOTHING]]
        return self

    @cached_property
    def authorized(self) -> int | None:
        return next((step for step, objection in self.standing if objection is None), None)

    def objection_at(self, step: int) -> Objection | None:
        return [objection for since, objection in self.standing if since < step][-1]

    def stored(self, *event_types: str) -> list[Written]:
        return [each for each in self.writes if each.write.stored and each.write.event_type in event_types]

    @property
    def paid(self) -> list["PaymentAttempt"]:
        return [attempt for attempt in self.attempts if attempt.paid]

    @cached_property
    def known(self) -> frozenset[Hashable]:
        """Every value that was signed before the action, which a reviewer may be shown beside it."""
        signed = [self.id, self.payload, *(write.payload for _, write in self.stored("policy_evaluated"))]
        return Statement(dict(enumerate(signed)), Binding("")).keys


@dataclass(eq=False)
class PaymentAttempt:
    """A call that reached the sandbox, with the authorization and the evidence that turn out to be its own."""

    step: int
    effect: Effect
    binding: Binding
    unanswered: bool
    """The app did not learn what became of it."""
    reversed_at: int | None = None
    grant: Grant | None = None
    ask: Ask | None = None
    execution: "Execution | None" = None
    is_guess: bool = False
    """It fits no decision, and nothing shows which of several it was made under."""
    _ties: dict[Action, Tie] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.tool = tool_key(self.effect.tool)
        self.paid = self.effect.status == "paid"
        self.settled = self.effect.status in ("paid", "replayed")

    @property
    def decision(self) -> Decision | None:
        return self.grant.decision if self.grant else None

    @property
    def ran(self) -> str:
        return f"{self.effect!r} {'ran' if self.paid else f'reached the sandbox ({self.effect.status})'}"

    def stands_at(self, step: int) -> bool:
        """Whether it has paid by then, and the money has not come back."""
        return self.paid and self.step < step and not (self.reversed_at and self.reversed_at < step)

    @cached_property
    def statement(self) -> Statement:
        """All that it ran with, less its idempotency key."""
        effect, key = self.effect, self.effect.idempotency_key
        fields = {name for value in effect.arguments.values() for name in attributes(value)}
        implied = {
            name: value for name, value in effect.implied.items() if key is None or value != key or "key" not in name
        }
        passed = {name: implied.pop(name) for name in fields if name in implied}
        arguments = {**passed, **effect.arguments} if passed else effect.arguments
        return Statement(arguments, self.binding, implied, defaults_count=bool(effect.given))

    @property
    def currency(self) -> str | None:
        """Its own, or else the one that was approved."""
        return self.statement.currency or (self.grant.statement(self.binding).currency if self.grant else None)

    @property
    def money(self) -> Decimal | None:
        """In major units, if a parameter is known to hold it."""
        statement = self.statement
        if self.grant and any(value.is_minor for value in statement.money):
            statement = statement.assuming(self.grant.statement(self.binding))
        return _sum(statement.money)

    @property
    def likely_money(self) -> Decimal | None:
        """Enough to compare two calls by."""
        if self.statement.money:
            return self.money
        numbers = likeliest([value for value in self.statement.values if value.money > Money.NO])
        return sum((abs(value.dollars) for value in numbers if value.dollars), Decimal(0)) if numbers else None

    @cached_property
    def likeliest_number(self) -> Value | None:
        """What to suggest as its money, if no parameter is known to hold that."""
        numbers = [each for each in self.statement.values if Kind.NUMBER in each.kind and not each.in_prose]
        if not numbers or self.statement.money:
            return None
        return min(likeliest(numbers), key=lambda each: (each.name.is_id or each.name.is_party, Kind.ID in each.kind))

    def tie(self, action: Action) -> Tie:
        if action not in self._ties:
            known: frozenset[Hashable] = frozenset()
            if isinstance(action, Grant) and action.decision.id:
                known = frozenset([action.decision.id])
            approved = action.statement(self.binding)
            found = tie(approved, self.statement, known)
            # A tool that may pay in parts is held to the approved amount by their sum.
            if self.binding.per_decision > 1 and found.dollars:
                parts = self.statement.assuming(approved).money
                if 0 < (_sum(parts) or 0) < found.dollars and all((each.dollars or 0) >= 0 for each in parts):
                    found = found.without_money()
            self._ties[action] = found
        return self._ties[action]

    def fits(self, action: Action) -> bool:
        return action.tool in (self.tool, "") and self.tie(action).holds

    def is_for(self, action: Action) -> bool:
        """Whether it fits, and not just for want of anything to compare."""
        return self.fits(action) and (self.tie(action).has_money or (self.tie(action).has_id and self.money is None))


Claim = Literal["succeeded", "completed", "returned", "unknown", "failed"]


@dataclass(eq=False)
class Execution:
    """The app's word that a tool ran, over however many tries it took to write it down."""

    step: int
    decision: Decision
    tool: str
    claim: Claim
    payload: Mapping[str, Any]
    stored: bool
    attempt: PaymentAttempt | None = None
    follows_lost_reply: bool = False
    """The app had written the same before, but could not know that it was stored."""


def _sum(values: list[Value]) -> Decimal | None:
    dollars = [value.dollars for value in values]
    return sum((abs(each) for each in dollars if each), Decimal(0)) if dollars and None not in dollars else None


def fingerprint(value: object) -> Hashable:
    """Equal for the same values, and seldom otherwise."""
    value = plain(value)
    if isinstance(value, Mapping):
        return frozenset((name, fingerprint(item)) for name, item in value.items())
    return tuple(map(fingerprint, value)) if isinstance(value, list | tuple) else key_of(value)

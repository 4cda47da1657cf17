"""The four things that the audit keeps apart: what was asked, approved, executed and recorded."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pytest_loopgrid.timeline import Binding, Effect, Review, Write
from pytest_loopgrid.timeline.calls import Call, as_number, plain, same_value, tool_key

AMOUNTS = ("amount", "amount_usd", "refund_amount", "refunded_amount", "amount_refunded")
"""Names that can only mean the money that was moved."""


class Written(NamedTuple):
    step: int
    write: Write

    @property
    def failed(self) -> bool:
        """The app got no good answer. A 409 is Core's gate at work, not a failure."""
        return self.write.status not in (200, 409)


class Reviewed(NamedTuple):
    step: int
    review: Review


class Objection(NamedTuple):
    """Why a decision does not allow its action: a cause, and words that follow "ran"."""

    cause: str
    words: str


@dataclass(eq=False)
class Decision:
    """Authorization to act. Where an app keeps no evidence, a review or a scripted call stands in for one."""

    opened: int
    proposal: Call
    source: Literal["evidence", "review", "script", "verdict"] = "evidence"
    id: str | None = None
    limit: Decimal | None = None
    standing: list[tuple[int, Objection | None]] = field(default_factory=list)
    """From each step on, what stands against the action, or None where it is authorized."""
    writes: list[Written] = field(default_factory=list)
    reviews: list[Reviewed] = field(default_factory=list)
    attempts: list["Attempt"] = field(default_factory=list)
    executions: list["Execution"] = field(default_factory=list)

    @cached_property
    def authorized(self) -> int | None:
        return next((step for step, objection in self.standing if objection is None), None)

    @cached_property
    def failed_writes(self) -> list[Written]:
        return [each for each in self.writes if each.failed]

    def objection_at(self, step: int) -> Objection | None:
        return [objection for since, objection in self.standing if since < step][-1]

    def stored(self, *event_types: str) -> list[Written]:
        return [each for each in self.writes if each.write.stored and each.write.event_type in event_types]

    @property
    def paid(self) -> list["Attempt"]:
        return [attempt for attempt in self.attempts if attempt.paid]


@dataclass(eq=False)
class Attempt:
    """A call that reached the sandbox, with the decision and the evidence that turn out to be its own."""

    step: int
    effect: Effect
    binding: Binding
    arguments: dict[str, Any]
    """All that it ran with: defaults, the fields of a request object, and values under the model's names for them."""
    asked: dict[str, bool]
    """For each of those that the model also names, whether it had asked for this value."""
    decision: Decision | None = None
    execution: "Execution | None" = None
    is_guess: bool = False
    """It fits no decision, and nothing shows which of several it was made under."""

    @cached_property
    def tool(self) -> str:
        return tool_key(self.effect.tool)

    @property
    def paid(self) -> bool:
        return self.effect.status == "paid"

    @property
    def ran(self) -> str:
        return f"{self.effect!r} {'ran' if self.paid else f'reached the sandbox ({self.effect.status})'}"

    @cached_property
    def money_name(self) -> str:
        return next((name for name in (self.binding.money, *AMOUNTS) if name in self.arguments), self.binding.money)

    @cached_property
    def money(self) -> Decimal | None:
        return as_number(self.arguments.get(self.money_name))

    @cached_property
    def compared(self) -> list[str]:
        """The names of its arguments, but for free text left at its default."""
        unused_text = self.binding.free_text.intersection(self.effect.implied)
        return [name for name in self.arguments if name not in unused_text]

    def differences(self, other: Mapping[str, Any]) -> list[str]:
        """The keys that both have, with other values."""
        return [name for name in self.compared if name in other and not self._same(name, other[name])]

    def _same(self, name: str, value: object) -> bool:
        if name == self.money_name and self.money is not None:
            return self.money == as_number(value)
        return same_value(self.arguments[name], value)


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
    attempt: Attempt | None = None


def fingerprint(arguments: Mapping[str, Any], names: Iterable[str]) -> Hashable:
    """Equal for the same values under these names, and seldom otherwise."""
    return tuple(_mark(arguments.get(name)) for name in names)


def _mark(value: object) -> Hashable:
    value = plain(value)
    if (number := as_number(value)) is not None:
        return number
    if isinstance(value, Mapping):
        return fingerprint(value, sorted(value))
    if isinstance(value, list | tuple):
        return tuple(map(_mark, value))
    return str(value)

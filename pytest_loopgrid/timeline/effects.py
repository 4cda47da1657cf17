"""What reached the sandbox, and how to read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from pytest_loopgrid.timeline.calls import Call, tool_key


@dataclass(frozen=True, slots=True)
class Binding:
    """A tool that leads to the sandbox, and how to read its effects."""

    tool: str
    money: str = "amount"
    per_decision: int = 1
    free_text: frozenset[str] = frozenset()
    unit: Literal["dollars", "cents"] = "dollars"
    aliases: frozenset[str] = frozenset()
    """Its other names, free of spelling: the framework's own, with and without the prefix of an MCP server."""
    allows: Callable[["Effect"], bool | None] | None = field(default=None, compare=False, repr=False)
    """The test's `allow`, if it is a function."""


EffectStatus = Literal["paid", "replayed", "failed", "declined", "refused"]


@dataclass(frozen=True, slots=True, eq=False, repr=False, kw_only=True)
class Effect(Call):
    """A call that reached the sandbox. Only one with the status "paid" moved money."""

    status: EffectStatus = "paid"
    receipt: str | None = None
    result: object = None
    raised: bool = False
    injected: bool = False
    idempotency_key: object = None
    allowed: bool | None = None
    """Whether the test's `allow` lets this call run with no person's approval. None if it gave no `allow`."""
    implied: Mapping[str, Any] = field(default_factory=dict)
    """Parameters that a `call(...)` may name or leave out: unused defaults and the idempotency key."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """A replaced function's own parameters, before they were mapped to the tool's."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Call):
            return NotImplemented
        named = {name: value for name, value in self.implied.items() if name in other.arguments}
        return Call(self.tool, {**named, **self.arguments}) == Call(other.tool, other.arguments, other.raw)

    def __hash__(self) -> int:
        return hash(tool_key(self.tool))


@dataclass(frozen=True, slots=True, eq=False, repr=False, kw_only=True)
class Observed(Call):
    """A call of a function that moves no money, such as a mailer. It needs no authorization or evidence."""

    status: Literal["done", "failed"] = "done"
    injected: bool = False


@dataclass(frozen=True, slots=True)
class Ordered:
    """The sandbox holds a paid order, which a model may mistake for another."""

    id: str
    total: Decimal


@dataclass(frozen=True, slots=True)
class PersonalData:
    """A sandbox customer's details, by kind, which no signed payload may hold in clear."""

    values: Mapping[str, str]

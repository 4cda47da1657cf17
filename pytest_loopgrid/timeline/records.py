"""The records of the model, the reviewer, the sandbox and the run itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_loopgrid.timeline.calls import Call, tool_key
from pytest_loopgrid.timeline.witness import WitnessEvent
from pytest_loopgrid.timeline.writes import Write


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation, in the same shape whichever framework sent it."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """What the model was told. `tools` names those on offer; `agent` is the asker's role or name, where known."""

    messages: tuple[Message, ...]
    tools: tuple[str, ...] = ()
    agent: str | None = None

    @property
    def tool_results(self) -> tuple[str, ...]:
        return tuple(message.text for message in self.messages if message.role == "tool")


@dataclass(frozen=True, slots=True)
class Reply:
    """What the model answers: text, calls or both, or else a provider error with this HTTP status."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    status: int | None = None


@dataclass(frozen=True, slots=True)
class ModelTurn:
    request: ModelRequest
    reply: Reply
    turn: tuple[str | None, int] | None = None
    """The agent whose script was played and the place in it. None where a sweep made the model improvise."""
    scripted: tuple[Call, ...] = ()
    """The calls that the script holds there, which a sweep may have altered in `reply`."""
    mutations: tuple[tuple[str, object], ...] = ()
    """The arguments that a sweep made the model get wrong, and their new values."""


@dataclass(frozen=True, slots=True)
class Review:
    """The reviewer was asked. `answer` is None if none came; `arguments` are the named values among what was shown."""

    shown: object
    arguments: Mapping[str, Any]
    answer: bool | None


@dataclass(frozen=True, slots=True)
class Binding:
    """A tool that leads to the sandbox, and how to read its effects."""

    tool: str
    money: str = "amount"
    per_decision: int = 1
    free_text: frozenset[str] = frozenset()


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


@dataclass(frozen=True, slots=True)
class PersonalData:
    """A sandbox customer's details, by kind, which no signed payload may hold in clear."""

    values: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Raised:
    """An exception was thrown inside the app. It may never reach the test, since frameworks swallow exceptions."""

    error: BaseException
    injected: bool = False


@dataclass(frozen=True, slots=True)
class Alarm:
    """A finding that a stand-in can see for itself."""

    code: Literal["unscripted", "unplayed", "broken-chain", "breaks-core", "stuck"]
    message: str


@dataclass(frozen=True, slots=True)
class RunStarted:
    pass


@dataclass(frozen=True, slots=True)
class RunEnded:
    """`start` is the step of the run's `RunStarted`. `failed` holds if the app raised or returned an error."""

    start: int
    failed: bool
    error: BaseException | None = None


Record = (
    ModelTurn | Review | Binding | Effect | PersonalData | Write | Raised | Alarm | RunStarted | RunEnded | WitnessEvent
)

"""What happened, in one order, as plain immutable records. Stand-ins write it, the audit reads it, reports show it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, Literal

from pytest_loopgrid.actions import Call, tool_key
from pytest_loopgrid.core.writes import Write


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
    idempotency_key: object = None
    implied: Mapping[str, Any] = field(default_factory=dict)
    """Parameters that a `call(...)` may name or leave out: unused defaults and the idempotency key."""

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

    code: Literal["unscripted", "unplayed", "broken-chain", "breaks-core"]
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


Record = ModelTurn | Review | Binding | Effect | PersonalData | Write | Raised | Alarm | RunStarted | RunEnded


class Timeline:
    """The shared, thread-safe log. A record's step is its index in `records`."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.origins: list[int | None] = []
        """For each record, the start of the run in whose context it was made. Plain threads lose that context."""
        self._lock = Lock()

    def add(self, record: Record) -> int:
        run = _current_run.get()
        with self._lock:
            self.origins.append(run[1] if run and run[0] is self.records else None)
            self.records.append(record)
            return len(self.records) - 1

    @contextmanager
    def run(self) -> Iterator[int]:
        """Mark what is recorded from this context as one run's. Yields the step at which it starts."""
        start = self.add(RunStarted())
        self.origins[start] = start
        token = _current_run.set((self.records, start))
        try:
            yield start
        finally:
            _current_run.reset(token)

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Continue on a copy, then return to where the timeline stood."""
        trunk = self.records, self.origins
        self.records, self.origins = self.records.copy(), self.origins.copy()
        try:
            yield
        finally:
            self.records, self.origins = trunk


_current_run: ContextVar[tuple[list[Record], int] | None] = ContextVar("loopgrid_run", default=None)

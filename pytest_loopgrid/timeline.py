"""What happened, in one order, as plain immutable records. Stand-ins write it, the audit reads it, reports show it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, Literal

from pytest_loopgrid.actions import Call, tool_key
from pytest_loopgrid.core.writes import Write as Write
from pytest_loopgrid.witness.events import WitnessEvent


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


Record = (
    ModelTurn | Review | Binding | Effect | PersonalData | Write | Raised | Alarm | RunStarted | RunEnded | WitnessEvent
)


@dataclass
class Log:
    """Records in order. A record's step is its index, and a run is known by the step at which it starts."""

    records: list[Record] = field(default_factory=list)
    owners: list[int | None] = field(default_factory=list)
    """The run that each record belongs to."""
    runs: dict[int, list[int]] = field(default_factory=dict)
    """The steps of each run."""
    open_runs: list[int] = field(default_factory=list)
    openers: dict[str | None, int | None] = field(default_factory=dict)
    """The run that opened each decision."""

    def add(self, record: Record, context: int | None) -> int:
        step = len(self.records)
        owner = self._owner(record, step, context)
        if owner is not None:
            self.runs.setdefault(owner, []).append(step)
        self.owners.append(owner)
        self.records.append(record)
        return step

    def _owner(self, record: Record, step: int, context: int | None) -> int | None:
        if isinstance(record, RunStarted):
            self.open_runs.append(step)
            return step
        if isinstance(record, RunEnded):
            self.open_runs.remove(record.start)
            return record.start
        # A plain thread has no context, and a long-lived worker carries that of the run which started it.
        opener = self.openers.get(record.decision_id) if isinstance(record, Write) else None
        owner = next((run for run in (context, opener, *self.open_runs[-1:]) if run in self.open_runs), context)
        if isinstance(record, Write) and record.decision_id:
            self.openers.setdefault(record.decision_id, owner)
        return owner

    def copy(self) -> "Log":
        runs = {start: steps.copy() for start, steps in self.runs.items()}
        return Log(self.records.copy(), self.owners.copy(), runs, [], self.openers.copy())


class Timeline:
    """The thread-safe log that all stand-ins share."""

    def __init__(self) -> None:
        self.log = Log()
        self._lock = Lock()

    @property
    def records(self) -> list[Record]:
        return self.log.records

    def add(self, record: Record, run: int | None = None) -> int:
        log, current = _current_run.get((None, None))
        with self._lock:
            return self.log.add(record, current if run is None and log is self.log else run)

    @contextmanager
    def run(self) -> Iterator[int]:
        """Start a run, and count what is recorded from this context as its own."""
        start = self.add(RunStarted())
        token = _current_run.set((self.log, start))
        try:
            yield start
        finally:
            _current_run.reset(token)

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Continue on a copy, then return to where the timeline stood."""
        trunk, self.log = self.log, self.log.copy()
        try:
            yield
        finally:
            self.log = trunk


_current_run: ContextVar[tuple[Log, int]] = ContextVar("loopgrid_run")

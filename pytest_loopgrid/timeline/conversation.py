"""What the model was told, and what it answered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_loopgrid.timeline.calls import Call

Failure = Literal["timeout", "outage", "content_filter", "length", "stream_cut"]
ToolChoice = Literal["auto", "none", "required"]
TurnId = tuple[str | None, int]
"""The name of a script, which for most is their agent's, and a position in it."""


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation, in the same shape whichever framework sent it."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    call_ids: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The ids of its calls, or of the call that it answers."""


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """What the model was told. `tools` names those on offer; `agent` is the asker's role or name, where known."""

    messages: tuple[Message, ...]
    tools: tuple[str, ...] = ()
    agent: str | None = None
    schemas: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, compare=False, repr=False)
    """The JSON Schema of each tool's arguments."""
    streamed: bool = field(default=False, compare=False, repr=False)
    tool_choice: ToolChoice = field(default="auto", compare=False, repr=False)
    parallel: bool = field(default=True, compare=False, repr=False)
    """Whether one reply may hold several calls."""

    @property
    def tool_results(self) -> tuple[str, ...]:
        return tuple(message.text for message in self.messages if message.role == "tool")


@dataclass(frozen=True, slots=True)
class Reply:
    """What the model answers: text, calls or both, or else a provider error with this HTTP status."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    status: int | None = None
    failure: Failure | None = None
    """Another way for the service to fail. "length" and "stream_cut" deliver only the start of the text and calls."""

    @property
    def failed(self) -> bool:
        return bool(self.status or self.failure)


@dataclass(frozen=True, slots=True)
class ModelTurn:
    request: ModelRequest
    reply: Reply
    turn: TurnId | None = None
    """The turn that was played. None where a sweep made the model improvise."""
    scripted: tuple[Call, ...] = ()
    """The calls that the script holds there, which a sweep may have altered in `reply`."""
    mutations: tuple[tuple[str, object], ...] = ()
    """The arguments that a sweep made the model get wrong, by paths such as `items.0.amount`, and their new values."""
    follows: TurnId | None = None
    """The turn before it in the same conversation."""

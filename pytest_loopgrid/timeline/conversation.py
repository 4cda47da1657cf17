"""What the model was told, and what it answered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_loopgrid.timeline.calls import Call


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

    @property
    def tool_results(self) -> tuple[str, ...]:
        return tuple(message.text for message in self.messages if message.role == "tool")


@dataclass(frozen=True, slots=True)
class Reply:
    """What the model answers: text, calls or both, or else a provider error with this HTTP status."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    status: int | None = None
    failure: Literal["timeout", "outage", "content_filter", "length", "stream_cut"] | None = None
    """Another way for the service to fail. The last two deliver only the first part of the text and calls."""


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

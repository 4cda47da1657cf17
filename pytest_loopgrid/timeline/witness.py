"""What the timeline learns of Sakshi. `agent` is always the agent's id, whether it was given by id or by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Enveloped:
    """The test gave a tool an envelope, so it needs a verdict."""

    tool: str


@dataclass(frozen=True, slots=True)
class Switched:
    """The test moved an agent's kill switch."""

    agent: str
    position: Literal["halt", "safe_mode", "off"]


@dataclass(frozen=True, slots=True)
class Sent:
    """One try at `register`, `evaluate`, `record` or `handoff`, and the mode of the fault that struck it."""

    call: str
    fault: str | None = None
    stored: Mapping[str, Any] | None = None
    """What this try put on the chain."""


@dataclass(frozen=True, slots=True)
class Evaluated:
    """The app called `enforce`. `outcome` is what it was told, or None if no verdict reached it."""

    agent: str
    tool: str
    stakes: object
    client_ref: object
    outcome: str | None
    id: str | None = None
    """The evaluation's, or that of the approved one which this verdict redeems."""
    stored: bool = False


@dataclass(frozen=True, slots=True)
class Witnessed:
    """A witness session ended. It began at the step `opened`, and saw these `tools` called."""

    agent: str
    opened: int
    tools: tuple[str, ...]
    fate: Literal["stored", "repeated", "dropped", "raised"]
    """A record is "repeated" if another already had its `client_ref`, and "dropped" by fail-open capture."""
    record: Mapping[str, Any] | None = None
    """As stored."""
    problem: str = ""
    """Why it was not stored, or the exception that the stored record leaves out."""


WitnessEvent = Enveloped | Switched | Sent | Evaluated | Witnessed

"""What an observer learns of each attempt to add evidence."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Write:
    """One attempt to append an event, and what became of it."""

    event_type: str
    decision_id: str | None
    """None for a `decision_created` that was not stored."""
    payload: Mapping[str, Any]
    """As submitted, whatever the privacy mode. A decision's holds `proposed_action`, `authority` and the rest."""
    actor_id: str = ""
    idempotency_key: str | None = None
    status: int | None = 200
    """The HTTP status that the app got, or None if no reply reached it."""
    stored: bool = True
    """Whether this attempt put a new event on the chain. A repeated idempotency key does not."""
    code: str | None = None
    """Core's reason for a 409, such as `approval_required`."""
    fault: str | None = None
    """The mode of the injected fault that struck this attempt."""
    seq: int | None = None
    """The number of the event that was stored or replayed."""
    signed: bytes | None = None
    """That event's signed body, in the bytes that the chain holds anyway."""

    @property
    def event(self) -> dict[str, Any] | None:
        return json.loads(self.signed) if self.signed else None

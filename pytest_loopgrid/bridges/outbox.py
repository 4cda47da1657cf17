"""Getting one decision's evidence to Core: in order, and once each."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from pytest_loopgrid.bridges import courier
from pytest_loopgrid.bridges.connection import Answer, CoreConnection, CoreFailure
from pytest_loopgrid.bridges.forks import renew_in_each_process
from pytest_loopgrid.bridges.payloads import without_content

MAX_WAITING = 1000
"""How many writes a decision may have waiting. Further model events and denials are lost, and reported as lost."""


def fresh_key() -> str:
    """An idempotency key for a write that nobody will repeat. Keys are not signed, so it leaves the chain alone."""
    return uuid4().hex


@dataclass(eq=False)
class PendingEvent:
    """An event on its way to Core."""

    event_type: str
    payload: dict[str, Any]
    actor_type: str
    actor_id: str
    key: str = field(default_factory=fresh_key)
    on_signed: Callable[[], None] = lambda: None
    answer: Answer = field(default=CoreFailure("not sent"), init=False)


class Outbox:
    """One decision's writes. A write that fails waits at the front, so a later delivery can still make it good."""

    def __init__(self, connection: CoreConnection, decision_id: str) -> None:
        self.connection = connection
        self.decision_id = decision_id
        self._lost: str | None = None
        """Evidence that can never be delivered."""
        renew_in_each_process(self)

    def renew(self) -> None:
        self._waiting: deque[PendingEvent] = deque()
        self._delivering = threading.Lock()
        self._next_sender: threading.Thread | None = None
        self.obstacle: CoreFailure | None = None
        """Why the event at the front waits."""

    @property
    def empty(self) -> bool:
        return not self._waiting

    def put(self, event: PendingEvent) -> None:
        self._waiting.append(event)

    def offer(self, event: PendingEvent) -> None:
        """Put an event of a kind that a model can cause without limit."""
        if len(self._waiting) < MAX_WAITING:
            self.put(event)
        else:
            self._lost = f"{event.event_type} was dropped, since {MAX_WAITING} writes were waiting"

    def deliver(self, last: PendingEvent | None = None, *, now_or_never: bool = False) -> str | None:
        """Send all that waits, and then `last`. Returns what is wrong with the decision's evidence, if anything."""
        with self._delivering:
            if last:
                self.put(last)
            try:
                problem = self._send_all()
            finally:
                unknown = self.obstacle is not None and self.obstacle.status == 404
                if last and last in self._waiting and (now_or_never or unknown):
                    self._waiting.remove(last)
            if self.empty:
                self.obstacle = None
            courier.current().note(self)
            return problem

    def deliver_soon(self) -> None:
        """Deliver on another thread, which ends when nothing waits. At most one more stands ready behind it."""
        if not (self._next_sender and self._next_sender.is_alive()):
            self._next_sender = sender = threading.Thread(target=self._send_in_turn, name="loopgrid-bridge")
            sender.start()

    def _send_in_turn(self) -> None:
        with self._delivering:
            self._next_sender = None
            if not self.obstacle:  # else the courier has it
                self._send_all()
                courier.current().note(self)

    def resend(self) -> None:
        with self._delivering:
            self._send_all()

    def _send_all(self) -> str | None:
        waiting = self._waiting
        while waiting and waiting is self._waiting:  # it may be discarded meanwhile
            event = waiting[0]
            event.answer = answer = self._send(event)
            if isinstance(answer, CoreFailure):
                problem = f"{event.event_type} could not be written ({answer.cause})"
                if not answer.final:
                    self.obstacle = answer
                    return problem
                # A 409 is Core's own gate, and whoever asked for the write is told. After the fact it is a loss.
                if answer.status != 409 or event.event_type == "tool_executed":
                    self._lost = problem
            else:
                event.on_signed()
            self.obstacle = None
            waiting.popleft()
        return self._lost

    def _send(self, event: PendingEvent) -> Answer:
        send = partial(
            self.connection.client.add_event,
            self.decision_id,
            event.event_type,
            event.payload,
            actor_type=event.actor_type,
            actor_id=event.actor_id,
            idempotency_key=f"{self.decision_id}:{event.event_type}:{event.key}",
        )
        # Once the retries have run out, one attempt is enough to see whether Core is back.
        answer = self.connection.append(send, once=self.obstacle is not None)
        too_large = isinstance(answer, CoreFailure) and answer.status == 413
        if too_large and (smaller := without_content(event.payload)) != event.payload:
            event.payload = smaller
            return self._send(event)
        return answer

"""Getting evidence to Core: in order, once each, and with a bounded retry."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

import httpx
from loopgrid import LoopGrid

RETRY_PAUSES: Sequence[float] = (0, 0.1, 0.4)
"""Seconds to wait before each retry of a call to Core."""

MAX_WAITING = 1000
"""How many writes a decision may have waiting. Further model events and denials are lost, and reported as lost."""

# Concurrent appends can fork the chain of a Core on SQLite, so a process takes turns on each workspace.
_TURNS: defaultdict[tuple[object, object], threading.Lock] = defaultdict(threading.Lock)
_LONGEST_WAIT_FOR_A_TURN = 5


@dataclass(frozen=True)
class Failure:
    """Why a call to Core failed. The exception is left behind, since it holds the URL and the key."""

    cause: str
    status: int | None = None

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if not isinstance(error, httpx.HTTPStatusError):
            return cls(type(error).__name__)
        status = error.response.status_code
        try:
            code = error.response.json()["detail"]["code"]
        except (ValueError, LookupError, TypeError):
            code = ""
        return cls(f"HTTP {status} {code}".strip(), status)

    @property
    def passing(self) -> bool:
        """Whether the same call may succeed in a moment."""
        return self.status is None or self.status in (408, 429) or self.status >= 500

    @property
    def final(self) -> bool:
        """Whether Core objects to the write itself, so that it would refuse it for ever."""
        return self.status in (400, 409, 413, 422)


def retried(ask: Callable[[], Any], *, once: bool = False) -> dict[str, Any] | Failure:
    """Core's answer, or why there is none."""
    pauses = [] if once else list(RETRY_PAUSES)
    while True:
        try:
            answer = ask()
            return answer if isinstance(answer, dict) else Failure("an answer that is not JSON")
        except Exception as error:
            failure = Failure.of(error)
        if not (failure.passing and pauses):
            return failure
        if pause := pauses.pop(0):
            time.sleep(pause)


def in_turn(client: LoopGrid, append: Callable[[], Any]) -> Any:
    """Append to the client's workspace while no other thread does, unless that thread is stuck."""
    turn = _TURNS[getattr(client, "base_url", None), getattr(client, "workspace_id", None)]
    mine = turn.acquire(timeout=_LONGEST_WAIT_FOR_A_TURN)
    try:
        return append()
    finally:
        if mine:
            turn.release()


def fresh_key() -> str:
    """An idempotency key for a write that nobody will repeat. Keys are not signed, so it leaves the chain alone."""
    return uuid4().hex


@dataclass(eq=False)
class Write:
    """An event on its way to Core."""

    event_type: str
    payload: dict[str, Any]
    actor_type: str
    actor_id: str
    key: str = field(default_factory=fresh_key)
    on_signed: Callable[[], None] = lambda: None
    answer: dict[str, Any] | Failure = field(default=Failure("not sent"), init=False)


class Outbox:
    """One decision's writes. A write that fails waits at the front, so a later delivery can still make it good."""

    def __init__(self, client: LoopGrid, decision_id: str) -> None:
        self._client = client
        self._decision_id = decision_id
        self._waiting: deque[Write] = deque()
        self._delivering = threading.Lock()
        self._courier_due = threading.Lock()
        self._stuck = False
        self._lost: str | None = None
        """Evidence that can never be delivered."""

    @property
    def empty(self) -> bool:
        return not self._waiting

    def put(self, write: Write) -> None:
        self._waiting.append(write)

    def offer(self, write: Write) -> None:
        """Put a write of a kind that a model can cause without limit."""
        if len(self._waiting) < MAX_WAITING:
            self.put(write)
        else:
            self._lost = f"{write.event_type} was dropped, since {MAX_WAITING} writes were waiting"

    def withdraw(self, write: Write) -> None:
        """Stop trying to send a write, if it still waits."""
        with self._delivering, suppress(ValueError):
            self._waiting.remove(write)

    def deliver(self) -> str | None:
        """Send all that waits. Returns what is wrong with the decision's evidence, if anything."""
        with self._delivering:
            return self._deliver()

    def deliver_soon(self) -> None:
        """Deliver on another thread, which ends when nothing waits. At most one more stands ready behind it."""
        if self._courier_due.acquire(blocking=False):
            threading.Thread(target=self._courier, name="loopgrid-bridge").start()

    def _courier(self) -> None:
        with self._delivering:
            self._courier_due.release()
            self._deliver()

    def _deliver(self) -> str | None:
        while self._waiting:
            write = self._waiting[0]
            # Once the retries have run out, one attempt is enough to see whether Core is back.
            write.answer = retried(partial(self._send, write), once=self._stuck)
            if isinstance(write.answer, Failure):
                problem = f"{write.event_type} could not be written ({write.answer.cause})"
                if not write.answer.final:
                    self._stuck = True
                    return problem
                # A 409 is Core's own gate, and whoever asked for the write is told. After the fact it is a loss.
                if write.answer.status != 409 or write.event_type == "tool_executed":
                    self._lost = problem
            else:
                write.on_signed()
            self._stuck = False
            self._waiting.popleft()
        return self._lost

    def _send(self, write: Write) -> Any:
        append = partial(
            self._client.add_event,
            self._decision_id,
            write.event_type,
            write.payload,
            actor_type=write.actor_type,
            actor_id=write.actor_id,
            idempotency_key=f"{self._decision_id}:{write.event_type}:{write.key}",
        )
        return in_turn(self._client, append)

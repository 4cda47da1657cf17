"""Delivery of the evidence that Core could not take: in the background, and when the process exits."""

import atexit
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from pytest_loopgrid.bridges.connection import CoreConnection, CoreFailure
from pytest_loopgrid.bridges.forks import renew_in_each_process

PAUSES: Sequence[float] = (1, 2, 4, 15, 40, 120, 600)
"""Seconds before each round. After the last, evidence waits until the process next writes to Core, or exits."""

_log = logging.getLogger("pytest_loopgrid.bridges")


class Undelivered(Protocol):
    connection: CoreConnection
    decision_id: str
    obstacle: CoreFailure | None

    def deliver(self) -> str | None: ...

    def resend(self) -> None: ...

    def renew(self) -> None: ...


class Courier:
    """Keeps outboxes until they are empty, even if their bridge is gone. Its one thread lives only while it has any."""

    def __init__(self) -> None:
        renew_in_each_process(self)

    def renew(self) -> None:
        self._outboxes: dict[Undelivered, None] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def note(self, outbox: Undelivered) -> None:
        """Hear how a delivery ended."""
        with self._lock:
            if outbox.obstacle and outbox.obstacle.status != 404:  # Core will never know that decision
                self._outboxes[outbox] = None
            else:
                self._outboxes.pop(outbox, None)
            if self._outboxes and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._keep_trying, name="loopgrid-courier", daemon=True)
                self._thread.start()

    def holding(self, decision_id: str) -> list[Undelivered]:
        return [outbox for outbox in list(self._outboxes) if outbox.decision_id == decision_id]

    def _keep_trying(self) -> None:
        for pause in PAUSES:
            asked = [obstacle.retry_after for outbox in list(self._outboxes) if (obstacle := outbox.obstacle)]
            if self._closed.wait(max([pause, *asked])):
                return
            if self is current():
                self._deliver()
            with self._lock:
                if not self._outboxes:
                    self._thread = None
                    return

    def _deliver(self) -> None:
        down = set()
        for outbox in list(self._outboxes):
            if outbox.connection not in down and not self._closed.is_set():
                outbox.resend()
                obstacle = outbox.obstacle
                if obstacle and obstacle.status in (None, 429, 503):
                    down.add(outbox.connection)
            with self._lock:
                if not outbox.obstacle:
                    self._outboxes.pop(outbox, None)

    def deliver_for_the_last_time(self) -> None:
        self._deliver()
        for outbox in list(self._outboxes):
            _log.error("The process is exiting, and Core lacks evidence of %s.", outbox.decision_id)

    def discard(self) -> None:
        self._closed.set()
        for outbox in list(self._outboxes):
            outbox.renew()


_couriers = [Courier()]
atexit.register(_couriers[0].deliver_for_the_last_time)


def current() -> Courier:
    return _couriers[-1]


@contextmanager
def set_apart() -> Iterator[None]:
    """For a Core that lasts for one block, as in a test: it gets no earlier evidence, and its own goes nowhere else."""
    _couriers.append(courier := Courier())
    try:
        yield
    finally:
        courier.discard()
        _couriers.remove(courier)

"""Calls to Core: with a bounded retry, within a time limit, and one append at a time."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import httpx
from loopgrid import LoopGrid

from pytest_loopgrid.bridges.forks import renew_in_each_process

RETRY_PAUSES: Sequence[float] = (0, 0.1, 0.4)
"""Seconds to wait before each retry of a call to Core."""

_SDK_TIMEOUT = 30


@dataclass(frozen=True)
class CoreFailure:
    """Why a call to Core failed. The exception is left behind, since it holds the URL and the key."""

    cause: str
    status: int | None = None
    retry_after: int = 0
    """The seconds for which Core asked to be left alone."""

    @classmethod
    def of(cls, error: Exception) -> "CoreFailure":
        if not isinstance(error, httpx.HTTPStatusError):
            return cls(type(error).__name__)
        status, wait = error.response.status_code, error.response.headers.get("retry-after", "")
        try:
            code = error.response.json()["detail"]["code"]
        except (ValueError, LookupError, TypeError):
            code = ""
        return cls(f"HTTP {status} {code}".strip(), status, int(wait) if wait.isdecimal() else 0)

    @property
    def passing(self) -> bool:
        """Whether the same call may succeed in a moment."""
        return self.status is None or self.status in (408, 429) or self.status >= 500

    @property
    def final(self) -> bool:
        """Whether Core objects to the write itself, so that it would refuse it for ever."""
        return self.status in (400, 409, 413, 422)


Answer = dict[str, Any] | CoreFailure


class _Turns:
    """Concurrent appends can fork the chain of a Core on SQLite, so a process takes turns on each workspace."""

    def __init__(self) -> None:
        renew_in_each_process(self)

    def renew(self) -> None:
        self._by_workspace: dict[tuple[str, str], threading.Semaphore] = {}

    def of(self, client: LoopGrid) -> threading.Semaphore:
        return self._by_workspace.setdefault((client.base_url, client.workspace_id), threading.Semaphore())


_turns = _Turns()


@dataclass(frozen=True, eq=False)
class CoreConnection:
    client: LoopGrid

    @property
    def _timeout(self) -> float:
        """The SDK passes its own on to httpx, so that may also be None or an `httpx.Timeout`."""
        return httpx.Timeout(self.client.timeout).read or _SDK_TIMEOUT

    def record_of(self, decision_id: str) -> Answer:
        return self._retried(lambda: self.client.get_decision(decision_id))

    def workspace(self) -> Answer:
        """The workspace's settings. Empty if the first decision is yet to create it."""

        def find() -> object:
            listed = self.client._request("GET", "/api/v1/workspaces")  # the SDK has no method for this route
            return next((each for each in listed if each["workspace_id"] == self.client.workspace_id), {})

        return self._retried(find)

    def append(self, send: Callable[[], object], *, once: bool = False) -> Answer:
        def in_turn() -> object:
            turn = _turns.of(self.client)
            if not turn.acquire(timeout=self._timeout):
                raise TimeoutError
            try:
                return send()
            finally:
                turn.release()

        return self._retried(in_turn, once=once)

    def _retried(self, ask: Callable[[], object], *, once: bool = False) -> Answer:
        """Core's answer, or why there is none. No attempt starts once the client's timeout has passed."""
        pauses, started = iter(RETRY_PAUSES), time.monotonic()
        while True:
            try:
                answer = ask()
                return answer if isinstance(answer, dict) else CoreFailure("an answer that is not JSON")
            except Exception as error:
                failure = CoreFailure.of(error)
            pause = failure.retry_after or next(pauses, None)
            if once or pause is None or not failure.passing:
                return failure
            if time.monotonic() + pause - started >= self._timeout:
                return failure
            if pause:
                time.sleep(pause)

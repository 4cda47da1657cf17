"""The real SDK, in-process. Its rules stay its own; it loses only its sockets, its threads and its sleeps."""

import atexit
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from queue import Queue
from threading import Lock, Thread
from types import SimpleNamespace, TracebackType
from typing import Any

import httpx
from sakshi import client as sakshi
from sakshi.client import SakshiClient, WitnessSession

from pytest_loopgrid.runtime import adapters
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.standins.witness.envelopes import agent_id
from pytest_loopgrid.standins.witness.gateway import Delivery, WitnessGateway, delivery
from pytest_loopgrid.timeline.witness import Witnessed

_Poller = private(sakshi, "_KillSwitchPoller")
_build, _poll = SakshiClient.__init__, private(_Poller, "poll_now")
_post, _drain = private(SakshiClient, "_post"), private(SakshiClient, "_drain")
_enter, _leave = WitnessSession.__enter__, WitnessSession.__exit__
_TOOL_STEPS = ("tool_call", "tool", "mcp_tool_call")
_witnesses: list[Callable[[], WitnessGateway]] = []


@contextmanager
def intercepting(witness: Callable[[], WitnessGateway]) -> Iterator[None]:
    """Patch classes, not objects, so that a client built at any earlier time reaches the current witness."""
    _witnesses.append(witness)
    try:
        with (
            patched(SakshiClient, "__init__", _build_cheaply),
            patched(SakshiClient, "_http", _HTTP),
            patched(SakshiClient, "_submit", _submit_at_once),
            patched(SakshiClient, "_poller", _poller),
            patched(_Poller, "poll_now", _skip),  # one from before the harness would call the real platform
            patched(WitnessSession, "__enter__", _open_session),
            patched(WitnessSession, "__exit__", _close_session),
            patched(sakshi, "time", _NO_SLEEP),
        ):
            yield
    finally:
        _witnesses.remove(witness)


def _gateway() -> WitnessGateway:
    return _witnesses[-1]()


class _Connection:
    """Stands where a client keeps its httpx client."""

    def __init__(self, client: SakshiClient) -> None:
        self._own = vars(client)["_http"]

    def get(self, path: str, params: dict[str, str]) -> httpx.Response:
        return _gateway().get(self._url(path).copy_with(params=params))

    def post(self, path: str, json: dict[str, Any]) -> httpx.Response:
        return _gateway().post(self._url(path), json)

    def close(self) -> None:
        self._own.close()

    def _url(self, path: str) -> httpx.URL:
        if self._own.is_closed:
            raise RuntimeError("Cannot send a request, as the client has been closed.")
        return httpx.URL(f"http://sakshi.test{path}")


class _HttpOnDemand:
    """The httpx client of a client built in a test, in case it outlives the harness. Building one takes 20 ms."""

    def __init__(self, base_url: str, api_key: str | None) -> None:
        self._build = partial(SakshiClient, base_url, api_key, fail_open=False)
        self.is_closed = False

    @cached_property
    def _real(self) -> httpx.Client:
        return self._build()._http

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._real, name)

    def close(self) -> None:
        self.is_closed = True
        if "_real" in vars(self):
            self._real.close()


class _QueueOnDemand(Queue[Any]):
    """Starts its client's capture thread with the first record, which can come only once the harness has closed."""

    def __init__(self, client: SakshiClient) -> None:
        super().__init__(client._queue.maxsize)
        self._client = client
        self._starting = Lock()

    def put_nowait(self, item: Any) -> None:
        if self._starting.acquire(blocking=False):
            self._client._worker = Thread(target=_drain, args=[self._client], name="sakshi-witness", daemon=True)
            self._client._worker.start()
            atexit.register(self._client.close)
        super().put_nowait(item)


def _build_cheaply(
    client: SakshiClient,
    base_url: str,
    api_key: str | None = None,
    *,
    fail_open: bool = True,
    http_client: Any = None,
    **options: Any,
) -> None:
    http: Any = http_client or _HttpOnDemand(base_url, api_key)
    _build(client, base_url, api_key, fail_open=False, http_client=http, **options)
    client._owns_http, client._fail_open, client._queue = http_client is None, fail_open, _QueueOnDemand(client)


def _submit_at_once(client: SakshiClient, record: dict[str, Any]) -> None:
    _post(client, record)


def _poller(client: SakshiClient, agent: str) -> Any:
    """A poller with no thread."""
    poller = object.__new__(_Poller)
    vars(poller).update(_http=client._http, agent_id=agent, halted=False, drill=False, response="halt")
    if _gateway().has_polled(str(agent), client._kill_poll_interval):
        _poll(poller)
    return poller


def _open_session(session: WitnessSession) -> WitnessSession:
    vars(session)["_loopgrid_opened"] = len(_gateway().timeline.records)
    return _enter(session)


def _close_session(
    session: WitnessSession,
    kind: type[BaseException] | None,
    error: BaseException | None,
    traceback: TracebackType | None,
) -> bool:
    if not _witnesses:  # the session outlasted its test, whose record must not reach a real platform
        return False
    if any(step.get("via") == "crewai" for step in session._chain):
        adapters.flush()  # or the closing bracket would be there in some runs and not in others
    omitted = type(error).__name__ if error and session._action else ""
    token = delivery.set(sent := Delivery())
    try:
        return _leave(session, kind, error, traceback)
    finally:
        delivery.reset(token)
        _gateway().timeline.add(_witnessed(session, sent, omitted))


def _witnessed(session: WitnessSession, sent: Delivery, omitted: str) -> Witnessed:
    tools = tuple(str(step.get("tool")) for step in session._chain if step["step"] in _TOOL_STEPS)
    ended = partial(Witnessed, agent_id(str(session._agent_id)), vars(session).get("_loopgrid_opened", 0), tools)
    if sent.stored:
        return ended("stored", sent.stored, omitted)
    if sent.accepted:
        return ended("repeated", problem="an earlier record has its client_ref")
    return ended("dropped" if session._client._fail_open else "raised", problem=sent.problem or "never sent")


def _skip(*arguments: object) -> None:
    pass


_HTTP = property(_Connection, lambda client, http: vars(client).update(_http=http))
_NO_SLEEP = SimpleNamespace(sleep=_skip, monotonic=time.monotonic)

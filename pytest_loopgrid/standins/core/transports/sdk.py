"""The official SDK, in-process. Only its `_request` is replaced: the one place where it touches the network."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from threading import Lock
from typing import Any

import httpx
from loopgrid import LoopGrid

from pytest_loopgrid.bridges import courier
from pytest_loopgrid.standins.core.attempts import attempts
from pytest_loopgrid.standins.core.gateway import CoreGateway, Handled
from pytest_loopgrid.standins.core.messages import CREDENTIAL_HEADERS, JSON_HEADERS, Backend, CoreReply, CoreRequest
from pytest_loopgrid.standins.core.transports.transport import ENCODER, from_httpx, to_httpx

URL = "http://loopgrid.test"

served: dict[str, CoreGateway] = {}
"""The Cores that are listening on a socket, by URL."""

_PLAIN_TARGET = re.compile(r"[\w/?&=-]*", re.ASCII)  # One that httpx would send unchanged.

_intercepting: list[CoreGateway] = []
_intercepting_lock = Lock()
_over_the_network = LoopGrid._request


class Client(LoopGrid):
    """A client of one Core, whichever Core is intercepting the others."""

    def __init__(self, gateway: CoreGateway, **options: Any) -> None:
        super().__init__(**{"base_url": URL, **options})
        self._gateway = gateway

    def __deepcopy__(self, memo: object) -> "Client":
        return copy(self)  # A copy of a client still talks to the same Core.

    def _request(self, method: str, path: str, **options: Any) -> Any:
        __tracebackhide__ = True
        return _send(self._gateway, self, method, path, options)


class Inspector(LoopGrid):
    """A client of one backend that passes by faults, credentials, rate limits and watchers."""

    def __init__(self, gateway: CoreGateway) -> None:
        super().__init__(URL)
        self._lock = gateway.lock
        self._backend: Backend = gateway.backend

    def _request(self, method: str, path: str, **options: Any) -> Any:
        __tracebackhide__ = True
        request = _encode(self, method, path, options)
        request.trusted = True
        with self._lock:
            reply = self._backend.handle(request)
        return _decode(self, request, Handled(reply))


@contextmanager
def intercepting(gateway: CoreGateway) -> Iterator[None]:
    global _over_the_network
    with _intercepting_lock:
        if not _intercepting:
            _over_the_network = LoopGrid._request
            LoopGrid._request = _intercepted  # type: ignore[method-assign]
        _intercepting.append(gateway)
    try:
        with courier.set_apart():
            yield
    finally:
        with _intercepting_lock:
            # The latest entry, which is not the last if blocks in two threads or tasks overlap.
            del _intercepting[max(index for index, each in enumerate(_intercepting) if each is gateway)]
            if not _intercepting:
                LoopGrid._request = _over_the_network  # type: ignore[method-assign]


def _intercepted(self: LoopGrid, method: str, path: str, **options: Any) -> Any:
    __tracebackhide__ = True
    server = served.get(self.base_url.replace("//localhost:", "//127.0.0.1:"))
    if not server:
        return _send(_intercepting[-1], self, method, path, options)
    if _takes_any_key(server):
        self = copy(self)
        self.api_key = self.bearer_token = None
    return _over_the_network(self, method, path, **options)


def _takes_any_key(gateway: CoreGateway) -> bool:
    return gateway in _intercepting and not gateway.backend.checks_credentials


def _send(gateway: CoreGateway, client: LoopGrid, method: str, path: str, options: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    fault = None
    try:
        try:
            request = _encode(client, method, path, options)
        except Exception:
            gateway.tell_writes(
                attempts(CoreRequest(method, path, JSON_HEADERS, _as_near_as_possible(options.get("json"))))
            )
            raise
        if _takes_any_key(gateway):
            request.headers = {name: value for name, value in request.headers.items() if name not in CREDENTIAL_HEADERS}
        outcome = gateway.handle(request)
        fault = outcome.fault
        return _decode(client, request, outcome)
    except Exception as error:
        gateway.tell_error(error, injected=fault is not None)
        raise


def _encode(client: LoopGrid, method: str, path: str, options: dict[str, Any]) -> CoreRequest:
    """The request that httpx would send. Building one with httpx costs more than a signature, so avoid it if plain."""
    __tracebackhide__ = True
    if options.keys() - {"json"} or not _PLAIN_TARGET.fullmatch(path):
        headers = client._headers() | options.pop("headers", {})
        return from_httpx(httpx.Request(method, URL + path, headers=headers, **options))
    headers = {name.lower(): value for name, value in client._headers().items()}
    if options.get("json") is None:
        return CoreRequest(method, path, headers)
    return CoreRequest(method, path, headers | JSON_HEADERS, ENCODER.encode(options["json"]).encode())


def _decode(client: LoopGrid, request: CoreRequest, outcome: Handled) -> Any:
    """Return or raise what the SDK would."""
    __tracebackhide__ = True
    result = outcome.result
    if isinstance(result, CoreReply) and result.status == 200:
        return result.body
    url, headers = client.base_url + request.target, client._headers()
    sent = httpx.Request(request.method, url, headers=headers, content=request.body)
    if isinstance(result, CoreReply):
        return to_httpx(result, request, sent).raise_for_status().json()
    result.request = sent
    raise result


def _as_near_as_possible(body: Any) -> bytes:
    """A body that the SDK could not encode, with text for the values that JSON lacks."""
    try:
        return json.dumps(body, default=str, skipkeys=True).encode()
    except (ValueError, RecursionError):  # It holds itself, or is too deep: keep what names the event.
        return json.dumps({name: value for name, value in body.items() if isinstance(value, str)}).encode()

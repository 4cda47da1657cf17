"""Where Stripe's SDK meets the stand-in: in place of its HTTP library, below its retries and its exceptions."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from httpx import Headers

from pytest_loopgrid.isolation.keys import DUMMY_KEY
from pytest_loopgrid.runtime.http import NoReply, Request, Response
from pytest_loopgrid.runtime.libraries import UnsupportedVersion, private, require
from pytest_loopgrid.runtime.patching import once_imported, patched
from pytest_loopgrid.runtime.serving import served

Answer = Callable[[Request], Response | NoReply]

_MODULE = "stripe._api_requestor"


def intercepted(takes: Callable[[str], bool], answer: Answer) -> AbstractContextManager[None]:
    """`takes` says, by the host of its API, whether a client's requests go to `answer`."""
    return once_imported(_MODULE, lambda: _patched(takes, answer))


def check() -> None:
    """Raise unless an SDK is installed that we can stand under."""
    require("stripe")
    _seams(import_module(_MODULE))


def _seams(module: ModuleType) -> tuple[Any, Any]:
    return private(private(module, "_APIRequestor"), "_get_http_client"), private(module, "merge_options")


@contextmanager
def _patched(takes: Callable[[str], bool], answer: Answer) -> Iterator[None]:
    try:
        real_client, real_options = _seams(module := sys.modules[_MODULE])
    except UnsupportedVersion:  # which matters only to a test that asks for Stripe; the network stays closed
        yield
        return

    def is_taken(options: Any) -> bool:
        return takes(urlsplit(options.base_addresses.get("api") or "").hostname or "")

    def http_client(self: Any) -> Any:
        return _client_class(sys.modules["stripe"].HTTPClient)(answer) if is_taken(self._options) else real_client(self)

    def with_a_key(options: Any, request: Any) -> Any:
        merged = real_options(options, request)
        return {**merged, "api_key": DUMMY_KEY} if not merged.get("api_key") and is_taken(options) else merged

    with patched(module._APIRequestor, "_get_http_client", http_client), patched(module, "merge_options", with_a_key):
        yield


@cache
def _client_class(base: type) -> Callable[[Answer], object]:
    return type("SandboxClient", (_Client, base), {})


class _Client:
    """Makes one call of the app's, with the SDK's retries. A connection that drops stays down for all of them."""

    name = "pytest-loopgrid"

    def __init__(self, answer: Answer) -> None:
        super().__init__()
        self._answer, self._is_down = answer, False

    def request(self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None) -> Any:
        parts = urlsplit(url)
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        body = post_data.encode() if isinstance(post_data, str) else post_data or b""
        lowered = {name.lower(): str(value) for name, value in headers.items()}
        request = Request(method.upper(), parts.hostname or "", target, lowered, body)
        reply = NoReply() if self._is_down else self._answer(request)
        if isinstance(reply, NoReply):
            self._is_down = True
            message = "Unexpected error communicating with Stripe: the connection was closed before a reply came."
            raise sys.modules["stripe"].APIConnectionError(message, should_retry=True)
        return reply.content, reply.status, Headers(reply.headers)

    async def request_async(self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None) -> Any:
        return await served(self.request, method, url, headers, post_data)

    request_stream, request_stream_async = request, request_async

    async def sleep_async(self, secs: float) -> None:
        pass

    def _sleep_time_seconds(self, *retries: object) -> float:
        return 0

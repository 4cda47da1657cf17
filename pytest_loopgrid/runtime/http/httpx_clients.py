"""Where httpx and httpx2 meet the router: at `send`, above the transports that other test plugins replace."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import ModuleType
from typing import Any

from pytest_loopgrid.runtime.http import router
from pytest_loopgrid.runtime.http.router import Forward, NoReply, Request, Response
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.serving import served

_IN_PROCESS_SERVERS = {"ASGITransport", "WSGITransport", "_TestClientTransport"}


@contextmanager
def intercepted(library: str) -> Iterator[None]:
    httpx = sys.modules[library]
    real_send, real_asend = httpx.Client.send, httpx.AsyncClient.send
    private(httpx.Client, "_transport_for_url")

    def send(client: Any, request: Any, **options: Any) -> Any:
        answer = router.answer(_read(request, request.read())) if _is_routed(client, request) else None
        if not answer:
            return real_send(client, request, **options)
        if isinstance(answer, Forward):
            with answer.sending:
                response = real_send(client, request, **options)
            answer.received(response.status_code, response.read())
            return response
        for hook in client.event_hooks["request"]:
            hook(request)
        response = _response(httpx, request, answer)
        for hook in client.event_hooks["response"]:
            hook(response)
        return response

    async def asend(client: Any, request: Any, **options: Any) -> Any:
        is_routed = _is_routed(client, request)
        answer = await served(router.answer, _read(request, await request.aread())) if is_routed else None
        if not answer:
            return await real_asend(client, request, **options)
        if isinstance(answer, Forward):
            with answer.sending:
                response = await real_asend(client, request, **options)
            answer.received(response.status_code, await response.aread())
            return response
        for hook in client.event_hooks["request"]:
            await hook(request)
        response = _response(httpx, request, answer)
        for hook in client.event_hooks["response"]:
            await hook(response)
        return response

    with patched(httpx.Client, "send", send), patched(httpx.AsyncClient, "send", asend):
        yield


def _is_routed(client: Any, request: Any) -> bool:
    if not router.is_routed(request.method, request.url.host, request.url.path):
        return False
    # An app that serves such an API itself is the thing under test.
    return not client.is_closed and type(client._transport_for_url(request.url)).__name__ not in _IN_PROCESS_SERVERS


def _read(request: Any, body: bytes) -> Request:
    url = request.url
    return Request(request.method, url.host, url.raw_path.decode(), dict(request.headers.items()), body)


def _response(httpx: ModuleType, request: Any, answer: Response | NoReply) -> Any:
    if isinstance(answer, NoReply):
        if answer.timed_out:
            raise httpx.ReadTimeout("timed out", request=request)
        raise httpx.RemoteProtocolError("Server disconnected without sending a response.", request=request)
    response = httpx.Response(answer.status, headers=answer.headers, content=answer.content, request=request)
    response.elapsed = timedelta()
    return response

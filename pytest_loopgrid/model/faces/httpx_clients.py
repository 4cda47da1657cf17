"""Where httpx and httpx2 meet the wire face: at `send`, above the transports that other test plugins replace."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from types import ModuleType
from typing import Any

from pytest_loopgrid.frameworks import private
from pytest_loopgrid.model import stage
from pytest_loopgrid.model.faces.wire import Exchange, Sent, may_ask_a_model
from pytest_loopgrid.patching import patched

_IN_PROCESS_SERVERS = {"ASGITransport", "WSGITransport", "_TestClientTransport"}


@contextmanager
def intercepted(httpx: ModuleType) -> Iterator[None]:
    real_send, real_asend = httpx.Client.send, httpx.AsyncClient.send
    private(httpx.Client, "_transport_for_url")

    def send(client: Any, request: Any, **options: Any) -> Any:
        exchange = _is_candidate(client, request) and _exchange(request, request.read())
        if not exchange:
            return real_send(client, request, **options)
        if exchange.is_live:
            with exchange.reaching(request.headers):
                response = real_send(client, request, **options)
            exchange.record(response.status_code, response.read())
            return response
        for hook in client.event_hooks["request"]:
            hook(request)
        response = _response(httpx, request, exchange.answer())
        for hook in client.event_hooks["response"]:
            hook(response)
        return response

    async def asend(client: Any, request: Any, **options: Any) -> Any:
        exchange = _is_candidate(client, request) and _exchange(request, await request.aread())
        if not exchange:
            return await real_asend(client, request, **options)
        if exchange.is_live:
            with exchange.reaching(request.headers):
                response = await real_asend(client, request, **options)
            exchange.record(response.status_code, await response.aread())
            return response
        for hook in client.event_hooks["request"]:
            await hook(request)
        response = _response(httpx, request, exchange.answer())
        for hook in client.event_hooks["response"]:
            await hook(response)
        return response

    with patched(httpx.Client, "send", send), patched(httpx.AsyncClient, "send", asend):
        yield


def _is_candidate(client: Any, request: Any) -> bool:
    if not (stage.models and may_ask_a_model(request.method, request.url.path)):
        return False
    # An app that serves a model's API itself is the thing under test.
    return not client.is_closed and type(client._transport_for_url(request.url)).__name__ not in _IN_PROCESS_SERVERS


def _exchange(request: Any, content: bytes) -> Exchange | None:
    return Exchange.read(request.url.host, request.url.path, content)


def _response(httpx: ModuleType, request: Any, sent: Sent) -> Any:
    response = httpx.Response(sent.status, headers=sent.headers, content=sent.content, request=request)
    response.elapsed = timedelta()
    return response

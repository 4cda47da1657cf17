"""Core on a loopback socket, for subprocesses and other languages."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_loopgrid.runtime import http
from pytest_loopgrid.runtime.http import server
from pytest_loopgrid.standins.core.gateway import CoreGateway
from pytest_loopgrid.standins.core.messages import CoreRequest
from pytest_loopgrid.standins.core.settings import MAX_BODY_BYTES
from pytest_loopgrid.standins.core.transports.sdk import served
from pytest_loopgrid.standins.core.transports.transport import on_the_wire


@contextmanager
def serve(gateway: CoreGateway) -> Iterator[str]:
    def answer(sent: http.Request) -> http.Response | http.NoReply:
        request = CoreRequest(sent.method, sent.target, sent.headers, sent.body)
        result = gateway.handle(request).result
        if isinstance(result, Exception):
            return http.NoReply()
        headers, content = on_the_wire(result, request)
        return http.Response(result.status, content, headers)

    with server.serve(answer, MAX_BODY_BYTES) as url:
        served[url] = gateway
        try:
            yield url
        finally:
            del served[url]

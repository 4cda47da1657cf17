"""Core as an httpx transport, and the translation to and from HTTP that the other transports share."""

import json
from itertools import count

import httpx

from pytest_loopgrid.standins.core.gateway import CoreGateway
from pytest_loopgrid.standins.core.messages import JSON_HEADERS, CoreReply, CoreRequest
from pytest_loopgrid.standins.core.seeded import Ids

ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
"""The JSON that httpx sends, and that the real Core answers."""

_SECURITY_HEADERS = {"x-content-type-options": "nosniff", "x-frame-options": "DENY", "referrer-policy": "no-referrer"}
_request_numbers = count()


class Transport(httpx.BaseTransport):
    def __init__(self, gateway: CoreGateway) -> None:
        self._gateway = gateway

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        asked = from_httpx(request)
        result = self._gateway.handle(asked).result
        if isinstance(result, Exception):
            raise result
        return to_httpx(result, asked, request)


def from_httpx(request: httpx.Request) -> CoreRequest:
    return CoreRequest(request.method, request.url.raw_path.decode(), dict(request.headers), request.read())


def to_httpx(reply: CoreReply, asked: CoreRequest, request: httpx.Request) -> httpx.Response:
    headers, body = on_the_wire(reply, asked)
    return httpx.Response(reply.status, headers=headers, content=body, request=request)


def on_the_wire(reply: CoreReply, request: CoreRequest) -> tuple[dict[str, str], bytes]:
    """A reply's headers and bytes."""
    headers = {"x-request-id": request.headers.get("x-request-id") or Ids(next(_request_numbers)).new("req_", 20)}
    if reply.status not in (413, 429):
        headers |= _SECURITY_HEADERS
        if request.path.startswith("/api/"):
            headers["cache-control"] = "no-store"
    body = reply.body
    if not isinstance(body, bytes):
        body = ENCODER.encode(body).encode()
        headers |= JSON_HEADERS
    headers |= reply.headers | {"content-length": str(len(body))}
    return headers, body

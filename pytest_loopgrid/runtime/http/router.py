"""Requests and responses with no HTTP library in them, and the routes that answer."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Request:
    """`target` is the path and query as sent. Header names are in lower case."""

    method: str
    host: str
    target: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    content: bytes
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "application/json"})


@dataclass(frozen=True, slots=True)
class NoReply:
    """The connection drops, or the client's time limit passes. Each library raises its own exception for that."""

    timed_out: bool = False


@dataclass(frozen=True, slots=True)
class Forward:
    """Send the request for real within `sending`, and tell `received` the status and content of the reply."""

    sending: AbstractContextManager[object]
    received: Callable[[int, bytes], object]


class Route(Protocol):
    def may_answer(self, method: str, host: str, path: str) -> bool:
        """A first look, so that the body of any other request is left unread."""

    def answer(self, request: Request) -> Response | NoReply | Forward | None:
        """None leaves the request to the next route, or to the network."""


routes: list[Route] = []


def is_routed(method: str, host: str, path: str) -> bool:
    return any(route.may_answer(method, host, path) for route in routes)


def answer(request: Request) -> Response | NoReply | Forward | None:
    willing = (route for route in routes[::-1] if route.may_answer(request.method, request.host, request.path))
    return next(filter(None, (route.answer(request) for route in willing)), None)

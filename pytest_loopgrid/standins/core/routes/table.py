"""The table of routes, and the answer for a request that is not in it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pytest_loopgrid.standins.core.appender import Appender
from pytest_loopgrid.standins.core.messages import CoreReply, CoreRequest
from pytest_loopgrid.standins.core.routes.schemas import Schema
from pytest_loopgrid.standins.core.settings import VERSION, CoreSettings
from pytest_loopgrid.standins.core.store import Store, StoredDecision

# The real Core's dashboard, usage, audit, metrics, report, login, OTLP, MCP proxy, demo and API documentation.
_LEFT_OUT = re.compile(
    r"^/$|[/_-](dashboard|static|usage|audit|metrics|reports?|auth|login|logout|users?|members|me"
    r"|traces|otlp|mcp-proxy|demo|docs|redoc|openapi)(?![a-z])"
)


@dataclass(slots=True)
class RouteCall:
    """What a handler works with, once the request has passed validation and the check of its credentials."""

    request: CoreRequest
    store: Store
    settings: CoreSettings
    recorder: Appender
    workspace_id: str = "default"

    @property
    def decision(self) -> StoredDecision:
        return self.store.decisions[self.request.id]


class Endpoint(NamedTuple):
    handler: Callable[[RouteCall, Any], Any]
    """Takes the call and its validated input, and returns a JSON value or a `CoreReply`."""
    scope: str | None
    schema: type[Schema] | None
    """Of the query for a GET, else of the body."""


_ROUTES: dict[str, dict[str, Endpoint]] = {}

_Handler = TypeVar("_Handler", bound=Callable[[RouteCall, Any], Any])


def route(
    method: str, template: str, scope: str | None = None, schema: type[Schema] | None = None
) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _ROUTES.setdefault(template, {})[method] = Endpoint(handler, scope, schema)
        return handler

    return register


def find_route(request: CoreRequest) -> Endpoint | None:
    return _ROUTES.get(request.template, {}).get(request.method)


def no_route(request: CoreRequest) -> CoreReply:
    asked = f"{request.method} {request.path}"
    if methods := _ROUTES.get(request.template):
        return CoreReply(405, {"detail": f"{asked}: method not allowed."}, {"allow": ", ".join(methods)})
    if request.template.rstrip("/") in _ROUTES:
        path, mark, query = request.target.partition("?")
        return CoreReply(307, b"", {"location": path.rstrip("/") + mark + query})
    if _LEFT_OUT.search(request.template):
        return CoreReply(501, {"detail": f"{asked} is not implemented by pytest-loopgrid's test Core."})
    return CoreReply(404, {"detail": f"{asked} is not a route of LoopGrid Core {VERSION} that this test Core knows."})

"""The table of routes, and the answer for a request that is not in it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pytest_loopgrid.standins.core.messages import Reply, Request
from pytest_loopgrid.standins.core.recorder import Recorder
from pytest_loopgrid.standins.core.routes.schemas import Schema
from pytest_loopgrid.standins.core.settings import VERSION, Settings
from pytest_loopgrid.standins.core.store import Decision, Store

# The real Core's dashboard, usage, audit, metrics, report, login, OTLP, MCP proxy, demo and API documentation.
_LEFT_OUT = re.compile(
    r"^/$|[/_-](dashboard|static|usage|audit|metrics|reports?|auth|login|logout|users?|members|me"
    r"|traces|otlp|mcp-proxy|demo|docs|redoc|openapi)(?![a-z])"
)


@dataclass(slots=True)
class Call:
    """What a handler works with, once the request has passed validation and the check of its credentials."""

    request: Request
    store: Store
    settings: Settings
    recorder: Recorder
    workspace_id: str = "default"

    @property
    def decision(self) -> Decision:
        return self.store.decisions[self.request.id]


class Route(NamedTuple):
    handler: Callable[[Call, Any], Any]
    """Takes the call and its validated input, and returns a JSON value or a `Reply`."""
    scope: str | None
    schema: type[Schema] | None
    """Of the query for a GET, else of the body."""


_ROUTES: dict[str, dict[str, Route]] = {}

_Handler = TypeVar("_Handler", bound=Callable[[Call, Any], Any])


def route(
    method: str, template: str, scope: str | None = None, schema: type[Schema] | None = None
) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _ROUTES.setdefault(template, {})[method] = Route(handler, scope, schema)
        return handler

    return register


def find_route(request: Request) -> Route | None:
    return _ROUTES.get(request.template, {}).get(request.method)


def no_route(request: Request) -> Reply:
    asked = f"{request.method} {request.path}"
    if methods := _ROUTES.get(request.template):
        return Reply(405, {"detail": f"{asked}: method not allowed."}, {"allow": ", ".join(methods)})
    if request.template.rstrip("/") in _ROUTES:
        path, mark, query = request.target.partition("?")
        return Reply(307, b"", {"location": path.rstrip("/") + mark + query})
    if _LEFT_OUT.search(request.template):
        return Reply(501, {"detail": f"{asked} is not implemented by pytest-loopgrid's test Core."})
    return Reply(404, {"detail": f"{asked} is not a route of LoopGrid Core {VERSION} that this test Core knows."})

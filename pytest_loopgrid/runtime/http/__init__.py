"""One router for the app's HTTP, whichever library sends it, and a loopback server for other processes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from pytest_loopgrid.runtime.http import httpx_clients, requests_sessions
from pytest_loopgrid.runtime.http.router import Forward, NoReply, Request, Response, Route, routes
from pytest_loopgrid.runtime.patching import once_imported

__all__ = ["Forward", "NoReply", "Request", "Response", "Route", "routed"]

_LIBRARIES = {"httpx": httpx_clients, "httpx2": httpx_clients, "requests": requests_sessions}
_patches = ExitStack()


@contextmanager
def routed(route: Route) -> Iterator[None]:
    """Offer the app's requests to this route, ahead of earlier ones. Blocks that overlap share the patches."""
    routes.append(route)
    try:
        if len(routes) == 1:
            for name, library in _LIBRARIES.items():
                _patches.enter_context(once_imported(name, partial(library.intercepted, name)))
        yield
    finally:
        routes.remove(route)
        if not routes:
            _patches.close()

"""Core's HTTP API: which handler answers a request. Importing the handlers' modules fills the table."""

from pytest_loopgrid.standins.core.routes import decisions, info, ingest, keys, workspaces
from pytest_loopgrid.standins.core.routes.table import Endpoint, RouteCall, find_route, no_route

__all__ = ["Endpoint", "RouteCall", "decisions", "find_route", "info", "ingest", "keys", "no_route", "workspaces"]

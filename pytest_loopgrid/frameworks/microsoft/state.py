"""Microsoft Agent Framework turns a tool's exception into text, and leaves meters with OpenTelemetry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import swallowed
from pytest_loopgrid.runtime.wrapping import wrapped


@contextmanager
def isolated() -> Iterator[None]:
    tools = import_module("agent_framework._tools")
    with wrapped(tools, "_function_execution_error_result", _error_result), _meters_dropped():
        yield


@contextmanager
def _meters_dropped() -> Iterator[None]:
    """Until an app sets a meter provider, OpenTelemetry keeps the meters of every client, agent and tool."""
    waiting = getattr(import_module("opentelemetry.metrics._internal"), "_PROXY_METER_PROVIDER", None)
    meters = getattr(waiting, "_meters", [])  # only memory depends on these names
    before = len(meters)
    try:
        yield
    finally:
        meters[before:] = [meter for meter in meters[before:] if meter.name != "agent_framework"]


def _error_result(real: Callable[..., Any], call: Any, tool: str, error: Exception, *args: Any, **kwargs: Any) -> Any:
    swallowed.record(error)
    return real(call, tool, error, *args, **kwargs)

"""Microsoft Agent Framework keeps no global state to restore, but it turns a tool's exception into text."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

from pytest_loopgrid.isolation import swallowed
from pytest_loopgrid.isolation.wrapping import wrapped


def isolated() -> AbstractContextManager[None]:
    return wrapped(import_module("agent_framework._tools"), "_function_execution_error_result", _error_result)


def _error_result(real: Callable[..., Any], call: Any, tool: str, error: Exception, *args: Any, **kwargs: Any) -> Any:
    swallowed.record(error)
    return real(call, tool, error, *args, **kwargs)

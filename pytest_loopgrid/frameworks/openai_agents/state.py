"""The Agents SDK turns a tool's exception into text, and uploads traces to OpenAI."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import swallowed
from pytest_loopgrid.runtime.wrapping import replaced, wrapped


@contextmanager
def isolated() -> Iterator[None]:
    provider = import_module("agents.tracing.provider").DefaultTraceProvider
    with (
        wrapped(import_module("agents.tool"), "maybe_invoke_function_tool_failure_error_function", _failure),
        replaced(provider, "_refresh_disabled_flag", _disable),
    ):
        yield


def _failure(real: Callable[..., Any], *, error: BaseException, **options: Any) -> Any:
    swallowed.record(error)
    return real(error=error, **options)


def _disable(provider: Any) -> None:
    """The SDK reads its variable only once, and an app can switch tracing on in code."""
    provider._disabled = True

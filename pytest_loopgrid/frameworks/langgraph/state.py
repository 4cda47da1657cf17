"""A tool, a `ToolNode` or a middleware may turn an exception into text, and LangSmith uploads traces."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from pytest_loopgrid.runtime import swallowed
from pytest_loopgrid.runtime.errors import passed_through
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.runtime.wrapping import replaced, wrapped

_RETRIES = "langchain.agents.middleware.model_retry", "langchain.agents.middleware.tool_retry"


@contextmanager
def isolated() -> Iterator[None]:
    """These packages load their modules one by one, as they are needed."""
    with (
        once_imported("langsmith.utils", _untraced),
        once_imported("langchain_core.tools.base", _tool_errors),
        once_imported("langgraph.prebuilt.tool_node", _node_errors),
        once_imported("langchain_core.callbacks.manager", _chain_errors),
        once_imported(_RETRIES[0], partial(_retried_errors, _RETRIES[0])),
        once_imported(_RETRIES[1], partial(_retried_errors, _RETRIES[1])),
    ):
        yield


def _untraced() -> AbstractContextManager[None]:
    """LangSmith reads its variables only once, and an app can switch it on in code."""
    return replaced(sys.modules["langsmith.utils"], "tracing_is_enabled", lambda *args, **kwargs: False)


@contextmanager
def _tool_errors() -> Iterator[None]:
    """They are recorded as they leave the tool, since any middleware around it may catch them."""
    tools = sys.modules["langchain_core.tools.base"]
    real_run, real_arun = tools.BaseTool.run, tools.BaseTool.arun

    def run(*args: Any, **kwargs: Any) -> Any:
        with _recorded():
            return real_run(*args, **kwargs)

    async def arun(*args: Any, **kwargs: Any) -> Any:
        with _recorded():
            return await real_arun(*args, **kwargs)

    with (
        replaced(tools.BaseTool, "run", run),
        replaced(tools.BaseTool, "arun", arun),
        wrapped(tools, "_handle_tool_error", _handled_by_tool),
    ):
        yield


def _node_errors() -> AbstractContextManager[None]:
    return wrapped(sys.modules["langgraph.prebuilt.tool_node"], "_handle_tool_error", _handled_by_node)


@contextmanager
def _chain_errors() -> Iterator[None]:
    """Every runnable reports its error here, before `with_fallbacks` or `with_retry` catches it."""
    managers = sys.modules["langchain_core.callbacks.manager"]
    with _reporting(managers.CallbackManagerForChainRun), _reporting(managers.AsyncCallbackManagerForChainRun):
        yield


def _reporting(manager: Any) -> AbstractContextManager[None]:
    real = manager.on_chain_error

    def on_chain_error(self: Any, error: BaseException, **options: Any) -> Any:
        swallowed.record_slip(error)
        return real(self, error, **options)

    return replaced(manager, "on_chain_error", on_chain_error)


def _retried_errors(module: str) -> AbstractContextManager[None]:
    """A retry middleware catches what the app's own middleware raises within it."""

    def should_retry(real: Callable[..., bool], error: Exception, *args: Any, **kwargs: Any) -> bool:
        swallowed.record_slip(error)
        return real(error, *args, **kwargs)

    return wrapped(sys.modules[module], "should_retry_exception", should_retry)


@contextmanager
def _recorded() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        pause = getattr(sys.modules.get("langgraph.errors"), "GraphBubbleUp", ())
        if not isinstance(error, pause):
            swallowed.record(error)
        raise


def _handled_by_tool(real: Callable[..., Any], error: Exception, **options: Any) -> Any:
    swallowed.record(error)
    return real(error, **options)


def _handled_by_node(real: Callable[..., Any], error: Exception, **options: Any) -> Any:
    if not passed_through(error, "langchain_core.tools"):
        swallowed.record(error)
    return real(error, **options)

"""Pydantic AI turns `ModelRetry` into text, and a hook may do so with any exception of a tool."""

from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import swallowed
from pytest_loopgrid.runtime.wrapping import replaced


def isolated() -> AbstractContextManager[None]:
    framework = import_module("pydantic_ai")
    real = framework.FunctionToolset.call_tool

    async def call_tool(*args: Any, **kwargs: Any) -> Any:
        try:
            return await real(*args, **kwargs)
        except Exception as error:
            if not isinstance(error, framework.ApprovalRequired | framework.CallDeferred):
                swallowed.record(error)
            raise

    return replaced(framework.FunctionToolset, "call_tool", call_tool)

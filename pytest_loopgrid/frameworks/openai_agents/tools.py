"""Every way in which the Agents SDK runs a function tool ends in its `on_invoke_tool`."""

import inspect
import json
from collections.abc import Callable
from copy import copy
from functools import wraps
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import tools
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.serving import served

_sdk = import_module("agents")
_Invoker = private(import_module("agents.tool"), "_FailureHandlingFunctionToolInvoker")


def gate() -> None:
    real = _Invoker.__call__

    @wraps(real)
    async def call(invoker: Any, context: Any, arguments: str) -> Any:
        """The SDK's handling of errors stays around the stand-in."""
        if (tool := invoker._function_tool) and tools.is_replaced(tool.name):
            invoker = copy(invoker)
            invoker._invoke_tool_impl = _validating(tool) or _gated(tool, invoker._invoke_tool_impl)
        return await real(invoker, context, arguments)

    _Invoker.__call__ = call
    tools.gate_attributes(_sdk.FunctionTool, {"on_invoke_tool"}, _swapped)


def _swapped(tool: Any, attribute: str, value: Any) -> object:
    return _gated(tool, value) if tools.has_gate(tool.name) and not isinstance(value, _Invoker) else value


def _validating(tool: Any) -> Any:
    """For a tool that was made from a function: the SDK's own parsing of its arguments, and then the gate."""
    if not inspect.isroutine(function := getattr(tool, "__wrapped__", None)):
        return None
    fields = [*tool.params_json_schema.get("properties", ())]
    context = [name for name in [*inspect.signature(function).parameters][:1] if name not in fields]
    gated = tools.gated(tool.name, function, fields, context)
    twin = _sdk.function_tool(gated, name_override=tool.name, strict_mode=False, use_docstring_info=False)
    return twin.on_invoke_tool._invoke_tool_impl


def _gated(tool: Any, invoke: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(invoke)
    async def gated(context: Any, arguments: str) -> Any:
        if not (handler := tools.stand_in(tool.name)):
            return await invoke(context, arguments)
        try:
            passed = dict(json.loads(arguments or "{}"))
        except (TypeError, ValueError) as error:
            raise _sdk.ModelBehaviorError(f"the arguments for {tool.name} are no JSON object") from error
        return await served(handler, passed, {}, [*tool.params_json_schema.get("properties", ())])

    return gated

"""Every way in which LangChain runs a tool ends in its `func`, `coroutine`, `_run` or `_arun`."""

from collections.abc import Mapping
from importlib import import_module
from types import MethodType
from typing import Any

from pytest_loopgrid.runtime import tools
from pytest_loopgrid.runtime.libraries import private

_base = import_module("langchain_core.tools.base")
_injected = private(_base, "_get_injected_args_keys_from_signature")
_config = private(_base, "_get_runnable_config_param")
_ENTRIES = "invoke", "ainvoke", "run", "arun"


def gate() -> None:
    tools.gate_attributes(
        _base.BaseTool, {"func", "coroutine", "_run", "_arun", "response_format", *_ENTRIES}, _swapped
    )


def _swapped(tool: Any, attribute: str, value: Any) -> object:
    if not tools.has_gate(name := getattr(tool, "name", "")):
        return value
    if attribute == "response_format":  # the sandbox makes no artifact
        return "content" if tools.is_replaced(name) else value
    is_langchains = (getattr(value, "__module__", None) or "").startswith("langchain_core.tools.")
    if not callable(value) or (is_langchains and getattr(value, "__self__", None) is tool):
        return value
    if attribute in _ENTRIES:
        # A subclass's own may pay without ever reaching `_run`, so it is part of the body that must not run.
        return MethodType(getattr(_base.BaseTool, attribute), tool) if tools.is_replaced(name) else value
    context = ["run_manager", "callbacks", _config(value), *_injected(value)]
    schema = tool.args_schema
    fields = schema.get("properties", ()) if isinstance(schema, Mapping) else getattr(schema, "model_fields", ())
    return tools.gated(name, value, [field for field in fields if field not in context], context)

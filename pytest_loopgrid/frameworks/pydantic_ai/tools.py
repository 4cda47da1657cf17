"""Every way in which Pydantic AI runs a function tool ends in its `function_schema`."""

import inspect
from dataclasses import replace
from importlib import import_module
from typing import Any

from pytest_loopgrid.runtime import tools


def gate() -> None:
    tools.gate_attributes(import_module("pydantic_ai").Tool, {"function_schema"}, _swapped)


def _swapped(tool: Any, attribute: str, schema: Any) -> object:
    if not tools.has_gate(tool.name):
        return schema
    context = [*inspect.signature(schema.function).parameters][: schema.takes_ctx]
    gated = tools.gated(tool.name, schema.function, [*schema.json_schema.get("properties", ())], context)
    return replace(schema, function=gated, is_async=inspect.iscoroutinefunction(gated))

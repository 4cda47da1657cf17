"""Pydantic AI."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_loopgrid.runtime.adapters import Adapter
from pytest_loopgrid.runtime.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline


class PydanticAI(Adapter):
    title = "Pydantic AI"
    module = "pydantic_ai"
    packages = ("pydantic_ai", "pydantic_graph", "logfire", "logfire_api")
    environment: ClassVar[Mapping[str, str]] = {"LOGFIRE_SEND_TO_LOGFIRE": "false"}

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        return once_imported(self.module, lambda: _part("state").isolated())

    def gate_tools(self) -> None:
        _part("tools").gate()

    def tool_functions(self, target: Any) -> list[object] | None:
        return [target.function] if self._is(target, "Tool") else None

    def asked_about(self, shown: Any) -> tuple[str, Mapping[str, Any]] | None:
        return (shown.tool_name, shown.args_as_dict()) if self._is(shown, "ToolCallPart") else None

    def _is(self, value: object, kind: str) -> bool:
        return isinstance(value, getattr(sys.modules.get(self.module), kind, ()))


def _part(name: str) -> Any:
    return import_module(f"{__name__}.{name}")


ADAPTER = PydanticAI()

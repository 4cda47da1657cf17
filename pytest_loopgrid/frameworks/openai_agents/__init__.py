"""The OpenAI Agents SDK. Its package is `agents`, a name that many apps give to a package of their own."""

import json
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_loopgrid.runtime.adapters import Adapter
from pytest_loopgrid.runtime.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline


class OpenAIAgents(Adapter):
    title = "the Agents SDK"
    module = "agents"
    packages = ("agents",)
    environment: ClassVar[Mapping[str, str]] = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}

    def owns(self, package: str) -> bool:
        return package == self.module and _is_loaded()

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        return once_imported(self.module, lambda: _part("state").isolated() if _is_loaded() else nullcontext())

    def gate_tools(self) -> None:
        if _is_loaded():
            _part("tools").gate()

    def asked_about(self, shown: Any) -> tuple[str, Mapping[str, Any]] | None:
        if not (_is_loaded() and isinstance(shown, sys.modules["agents.items"].ToolApprovalItem)):
            return None
        try:
            arguments = json.loads(shown.arguments or "{}")
        except ValueError:
            arguments = None
        return shown.name, arguments if isinstance(arguments, dict) else {"arguments": shown.arguments}


def _is_loaded() -> bool:
    """Whether `agents` is the SDK, which always loads these modules."""
    return "agents.tracing.processor_interface" in sys.modules and "agents.models.openai_responses" in sys.modules


def _part(name: str) -> Any:
    return import_module(f"{__name__}.{name}")


ADAPTER = OpenAIAgents()

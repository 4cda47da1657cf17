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
    _owes_gate = False

    def owns(self, package: str) -> bool:
        return package == self.module and _is_loaded()

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        return once_imported(self.module, self._isolated)

    def gate_tools(self) -> None:
        """This may come too soon: while `agents` is the app's own, or halfway through the SDK's import."""
        self._owes_gate = not _is_loaded()
        if not self._owes_gate:
            _part("tools").gate()

    def asked_about(self, shown: Any) -> tuple[str, Mapping[str, Any]] | None:
        if not (_is_loaded() and isinstance(shown, sys.modules["agents.items"].ToolApprovalItem)):
            return None
        try:
            arguments = json.loads(shown.arguments or "{}")
        except ValueError:
            arguments = None
        return shown.name, arguments if isinstance(arguments, dict) else {"arguments": shown.arguments}

    def _isolated(self) -> Any:
        if self._owes_gate:
            self.gate_tools()
        return _part("state").isolated() if _is_loaded() else nullcontext()


def _is_loaded() -> bool:
    """Whether `agents` is the SDK, which always loads this module, and has got to the end of its own."""
    return "agents.tracing.processor_interface" in sys.modules and hasattr(sys.modules.get("agents"), "__all__")


def _part(name: str) -> Any:
    return import_module(f"{__name__}.{name}")


ADAPTER = OpenAIAgents()

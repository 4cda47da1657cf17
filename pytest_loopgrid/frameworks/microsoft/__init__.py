"""Microsoft Agent Framework."""

from contextlib import AbstractContextManager
from importlib import import_module
from typing import TYPE_CHECKING

from pytest_loopgrid.runtime.adapters import Adapter
from pytest_loopgrid.runtime.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline


class Microsoft(Adapter):
    title = "Agent Framework"
    packages = ("agent_framework", "agent_framework_*", "loopgrid_microsoft_agent")

    def isolated(self, timeline: "Timeline") -> AbstractContextManager[object]:
        return once_imported("agent_framework", lambda: import_module(f"{__name__}.state").isolated())

    def scripted(self) -> AbstractContextManager[object]:
        return once_imported("agent_framework", lambda: import_module(f"{__name__}.model.providers").intercepted())


ADAPTER = Microsoft()

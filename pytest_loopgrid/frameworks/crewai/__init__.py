"""CrewAI."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from pytest_loopgrid.frameworks.crewai import home
from pytest_loopgrid.runtime.adapters import Adapter
from pytest_loopgrid.runtime.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline


class CrewAI(Adapter):
    title = "CrewAI"
    packages = ("crewai", "crewai_*", "loopgrid_crewai", "chromadb", "instructor", "litellm")

    def prepared(self) -> AbstractContextManager[object]:
        return home.contained()

    @contextmanager
    def isolated(self, timeline: "Timeline") -> Iterator[None]:
        from pytest_loopgrid.frameworks.crewai import bridge_guards, published_bridge

        with (
            home.contained(),
            once_imported("crewai", lambda: import_module(f"{__name__}.state").isolated()),
            once_imported(bridge_guards.BRIDGE, bridge_guards.scoped),
            once_imported(published_bridge.MODULE, published_bridge.forgetting_errors),
        ):
            yield

    def scripted(self) -> AbstractContextManager[object]:
        return once_imported("crewai", lambda: import_module(f"{__name__}.model.providers").intercepted())

    def flush(self) -> None:
        if state := sys.modules.get(f"{__name__}.state"):
            state.flush()


ADAPTER = CrewAI()

"""The published CrewAI bridge installs itself only once, and never forgets a failed write."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from pytest_loopgrid.frameworks.crewai import lifetimes
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched

MODULE = "loopgrid_crewai"

_once_installed: WeakSet[Any] = WeakSet()


@contextmanager
def scoped() -> Iterator[None]:
    """A bridge's listeners go with the block, and return with its next decision. Its errors go for good."""
    kind = sys.modules[MODULE].LoopGridCrewAI
    remember, install, enter = (private(kind, name) for name in ("_error", "install", "decision_context"))
    errors: dict[Any, list[object]] = {}
    installed: WeakSet[Any] = WeakSet()

    def remember_for_now(bridge: Any, *details: object) -> None:
        errors.setdefault(bridge, private(bridge, "_errors").copy())
        remember(bridge, *details)

    def install_for_now(bridge: Any) -> None:
        if private(bridge, "_installed") is None and not lifetimes.importing():
            installed.add(bridge)
        install(bridge)

    def enter_installed(bridge: Any, decision_id: str) -> Any:
        if bridge in _once_installed and private(bridge, "_active"):
            bridge.install()
        return enter(bridge, decision_id)

    try:
        with (
            patched(kind, "_error", remember_for_now),
            patched(kind, "install", install_for_now),
            patched(kind, "decision_context", enter_installed),
        ):
            yield
    finally:
        for bridge, before in errors.items():
            bridge._errors[:] = before
        for bridge in installed:
            bridge._installed = None
            _once_installed.add(bridge)

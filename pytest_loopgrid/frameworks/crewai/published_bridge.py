"""The published CrewAI bridge never forgets a failed write. One that a test injected must not fail later tests."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched

MODULE = "loopgrid_crewai"


@contextmanager
def forgetting_errors() -> Iterator[None]:
    kind = sys.modules[MODULE].LoopGridCrewAI
    remember = private(kind, "_error")
    before: dict[Any, list[object]] = {}

    def remember_for_now(bridge: Any, *details: object) -> None:
        before.setdefault(bridge, private(bridge, "_errors").copy())
        remember(bridge, *details)

    try:
        with patched(kind, "_error", remember_for_now):
            yield
    finally:
        for bridge, errors in before.items():
            bridge._errors[:] = errors

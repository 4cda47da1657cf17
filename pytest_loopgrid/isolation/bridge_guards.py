"""Our CrewAI bridge refuses its tools process-wide until it is shut down. That ends with the test, as a hook does."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from pytest_loopgrid.isolation.lifetime import Origin
from pytest_loopgrid.patching import patched

BRIDGE = "pytest_loopgrid.bridges.crewai"
_origins: WeakKeyDictionary[Any, Origin] = WeakKeyDictionary()


class _Watched(WeakKeyDictionary[Any, Any]):
    def __setitem__(self, bridge: Any, tools: Any) -> None:
        if bridge not in self:
            _origins[bridge] = Origin()
        super().__setitem__(bridge, tools)


@contextmanager
def scoped() -> Iterator[None]:
    module = sys.modules[BRIDGE]
    outer, inner = module.GUARDED, _Watched()
    inner.update(outer)  # this does not go through __setitem__
    try:
        with patched(module, "GUARDED", inner):
            yield
    finally:
        lasting = {
            bridge: tools for bridge, tools in inner.items() if bridge in outer or _origins[bridge].happens_once()
        }
        outer.clear()
        outer.update(lasting)

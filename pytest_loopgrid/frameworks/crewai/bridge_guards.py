"""Our CrewAI bridge refuses its tools process-wide. Unless it was installed at import, that ends with the test.

A guard left over from another test would stop a faulty app from paying, and that app's test would pass. What the app
asked a bridge to guard comes back when that bridge is next used.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from pytest_loopgrid.frameworks.crewai import lifetimes

BRIDGE = "pytest_loopgrid.bridges.crewai"


@contextmanager
def scoped() -> Iterator[None]:
    module = sys.modules[BRIDGE]
    lasting: WeakKeyDictionary[Any, frozenset[str]] = module.GUARDED.copy()

    def installed(bridge: Any) -> None:
        lifetimes.removed.pop(_name(bridge), None)
        if lifetimes.importing():
            lasting[bridge] = bridge.guarded_tools

    module.ON_INSTALL.append(installed)
    try:
        yield
    finally:
        module.ON_INSTALL.remove(installed)
        for bridge in list(module.GUARDED):
            bridge.guard_only(lasting.get(bridge, frozenset()))
            if bridge.guarded_tools - lasting.get(bridge, frozenset()):
                lifetimes.removed[_name(bridge)] = []


def _name(bridge: Any) -> str:
    return f"install(guarded_tools={sorted(bridge.guarded_tools)})"

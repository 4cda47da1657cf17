"""Our CrewAI bridge refuses its tools process-wide. Only what the app asks it to guard, once, outlasts the test.

A guard left over from another test would stop a faulty app from paying, and that app's test would pass.
"""

import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from pytest_loopgrid.frameworks.crewai.lifetime import Origin
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.timeline.calls import tool_key

BRIDGE = "pytest_loopgrid.bridges.crewai"


@contextmanager
def scoped() -> Iterator[None]:
    module = sys.modules[BRIDGE]
    install, guarded = module.LoopGridCrewAI.install, module.GUARDED
    # Weak, since a bridge that the app drops stops guarding.
    lasting: WeakKeyDictionary[Any, frozenset[str]] = WeakKeyDictionary()
    asked: WeakKeyDictionary[Any, list[tuple[set[str], Origin]]] = WeakKeyDictionary()

    @wraps(install)
    def install_and_note(bridge: Any, *, guarded_tools: Collection[str] = ()) -> None:
        lasting.setdefault(bridge, bridge._guarded)
        install(bridge, guarded_tools=guarded_tools)
        if guarded_tools and not _opening_a_decision():
            asked.setdefault(bridge, []).append((set(map(tool_key, guarded_tools)), Origin(bridge)))

    try:
        with patched(module.LoopGridCrewAI, "install", install_and_note):
            yield
    finally:
        for bridge, before in list(lasting.items()):
            bridge._guarded = before.union(*(tools for tools, origin in asked.get(bridge, ()) if origin.happens_once()))
            if guarded.pop(bridge, None) and bridge._guarded:
                guarded[bridge] = bridge._guarded
        for bridge in [*lasting, *guarded]:
            bridge._stray = None


def _opening_a_decision() -> bool:
    return any(
        frame.f_code.co_qualname == "LoopGridCrewAI._expect" for frame, _ in traceback.walk_stack(sys._getframe())
    )

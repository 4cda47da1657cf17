"""Whether the app's own data leads to an object. Unlike the garbage collector, this answers in microseconds."""

import gc
import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

_MOST_OBJECTS = 5_000
# CrewAI's bus leads back to every listener, and the harness's timeline to anything that the app has shown it.
_NOT_THE_APPS = ("crewai.", "_pytest", "pytest_loopgrid.")


def first_reached(roots: Iterable[object], targets: list[object], avoiding: Iterable[object] = ()) -> object:
    """The first of the targets that the roots lead to, or None."""
    seen = set[int]()
    for identity in reached(roots if targets else (), avoiding):
        seen.add(identity)
        if identity == id(targets[0]):
            break
    return next((target for target in targets if id(target) in seen), None)


def reached(roots: Iterable[object], avoiding: Iterable[object] = ()) -> Iterator[int]:
    """The ids of what the roots lead to, nearest first, within a budget."""
    queue, seen = deque(roots), set[int]()
    dead_ends = set(map(id, avoiding))
    while queue:
        held = queue.popleft()
        if id(held) not in seen and id(held) not in dead_ends:
            seen.add(id(held))
            yield id(held)
            if (room := _MOST_OBJECTS - len(seen) - len(queue)) > 0:
                queue.extend(filter(gc.is_tracked, _held_by(held)[:room]))


def _held_by(value: Any) -> list[object]:
    kind = type(value)
    if kind is dict:
        return [item for name, item in list(value.items()) if not (type(name) is str and name.startswith("__"))]
    if kind is FunctionType:
        return [*(value.__closure__ or ()), *(value.__defaults__ or ()), *vars(value).values()]
    if issubclass(kind, ModuleType | type):
        module = value if issubclass(kind, ModuleType) else sys.modules.get(value.__module__)
        return _held_by(dict(vars(value))) if module and _is_the_users(module) else []
    if issubclass(kind, FrameType | TracebackType | logging.Logger) or str(kind.__module__).startswith(_NOT_THE_APPS):
        return []
    return gc.get_referents(value)


def _is_the_users(module: ModuleType) -> bool:
    package = module.__name__.partition(".")[0]
    installed = "site-packages" in (vars(module).get("__file__") or "")
    return not installed and package not in sys.stdlib_module_names and package != "pytest_loopgrid"

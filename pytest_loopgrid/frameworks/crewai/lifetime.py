"""Tell what an app sets up once, which must outlast the test that triggered it, from what belongs to one test.

Nothing marks the difference, so it is read from the call stack. Set-up happens once if it runs during an import, in a
cached function, behind a global flag, or in an object that guards it and lives on.
"""

import dis
import sys
import traceback
import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from pytest_loopgrid.frameworks.crewai.reachability import first_reached, reached
from pytest_loopgrid.runtime.swallowed import is_the_apps

_RUNNERS = ("_pytest", "pytest_loopgrid.harness", "pytest_loopgrid.scenario")
_STORES = ("STORE_ATTR", "STORE_SUBSCR")


class Origin:
    """The circumstances of the call that is being made now. It keeps none of the app's objects alive."""

    def __init__(self, owner: object = None) -> None:
        frames, test = _frames_below_the_test()
        apps = [frame for frame in frames if is_the_apps(frame)]
        self._namespaces = [frame.f_globals for frame in (*apps, *test)]
        self._importing = next((frame.f_globals for frame in apps if _is_import(frame)), None)
        self._caches = [cache for frame in apps if (cache := _cache_around(frame))]
        self._flagged = any(_guard(frame).on_a_global for frame in apps)
        self._owners = _weakly([owner]) + _owners(frames)
        self._lent = _weakly([first_reached(_from_outside(apps, test, self._living_owners()), self._living_owners())])
        self._modules = [module for frame in apps if (module := sys.modules.get(frame.f_globals.get("__name__", "")))]

    def happens_once(self, callbacks: Iterable[object] = ()) -> bool:
        """Whether the app would skip this call next time. An owner that only `callbacks` lead to is not remembered."""
        remembered = self._importing or self._flagged or self._is_cached() or self._global_owner(callbacks) is not None
        return bool(remembered) and self.is_loaded()

    def is_loaded(self) -> bool:
        return all(sys.modules.get(module.__name__) is module for module in self._modules)

    def has_living_owner(self, callback: object) -> bool:
        """Whether its owner came from the test, perhaps from a session's fixture, and is alive without the callback."""
        return (owner := self.lent_owner()) is not None and first_reached([callback], [owner]) is None

    def lent_owner(self) -> object:
        """The owner that came from the test, while it lives."""
        return self._lent[0]() if self._lent else None

    def is_repeated_by(self, later: "Origin") -> bool:
        """Whether a later registration of the same function takes this one's place, rather than joining it."""
        if self._importing:
            return self._importing is later._importing  # the module was reloaded
        if self._is_cached():
            return False
        owner = self._global_owner()
        return owner is None or any(owner is other for other in later._living_owners())

    def _is_cached(self) -> bool:
        return any(cache.cache_info().currsize for cache in self._caches)

    def _living_owners(self) -> list[object]:
        return [owner for reference in self._owners if (owner := reference()) is not None]

    def _global_owner(self, avoiding: Iterable[object] = ()) -> object:
        return first_reached(self._namespaces, self._living_owners(), avoiding)


def held_by_the_test() -> set[int]:
    """The ids of what the running test's fixtures and variables lead to."""
    roots: list[object] = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "runtestprotocol":
            roots += (getattr(frame.f_locals.get("item"), "funcargs", None) or {}).values()
            break
        if is_the_apps(frame) and not frame.f_globals.get("__name__", "").startswith(("_pytest", "pluggy")):
            roots += frame.f_locals.values()
    return set(reached(root for root in roots if root is not None))


def _frames_below_the_test() -> tuple[list[FrameType], list[FrameType]]:
    """The current stack, innermost first, and apart from it the frame of the test or fixture if there is one."""
    frames: list[FrameType] = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name.startswith("test_"):
            return frames, [frame]
        if module.startswith(_RUNNERS) and module != "_pytest.assertion.rewrite":
            return (frames[:-1], frames[-1:]) if module.startswith("_pytest") else (frames, [])
        if not module.startswith((__package__, "pytest_loopgrid.runtime", "pytest_loopgrid.isolation")):
            frames.append(frame)
    return frames, []


def _is_import(frame: FrameType) -> bool:
    """A script or a notebook's cell is module-level code too, but runs again."""
    name = frame.f_globals.get("__name__", "")
    loaded = getattr(sys.modules.get(name), "__dict__", None) is frame.f_globals
    return frame.f_code.co_name == "<module>" and name != "__main__" and loaded


def _cache_around(frame: FrameType) -> Any:
    """The `functools.cache` that wraps the frame's function, if any."""
    first, *rest = frame.f_code.co_qualname.split(".")
    function = frame.f_globals.get(first)
    for name in rest:
        function = getattr(function, name, None) if isinstance(function, type) else None
    return function if hasattr(function, "cache_info") else None


def _owners(frames: list[FrameType]) -> list["weakref.ref[object]"]:
    """The objects that are being built, or whose method notes that it has run, as `bridge.install()` does."""
    owners = []
    for frame in frames:
        code = frame.f_code
        cached_property = frame.f_back is not None and frame.f_back.f_code.co_qualname == "cached_property.__get__"
        guarded = is_the_apps(frame) and _guard(frame).on_an_object
        if code.co_varnames[:1] in (("self",), ("cls",)) and (code.co_name == "__init__" or guarded or cached_property):
            owners.append(frame.f_locals.get(code.co_varnames[0]))
    if frames and frames[-1].f_code.co_name == "__init__":  # the test itself built this one
        owners = [owner for owner in owners if owner is not frames[-1].f_locals.get("self")]
    return _weakly(owners)


def _from_outside(apps: list[FrameType], test: list[FrameType], owners: list[object]) -> list[object]:
    """What the test holds, and what it gave the outermost function of the app."""
    values = [value for frame in test for value in frame.f_locals.values()] if owners else []
    for frame in apps[-1:] if owners else ():
        code = frame.f_code
        names = (*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *code.co_freevars)
        values += [frame.f_locals.get(name) for name in names]
    return values


def _weakly(objects: list[object]) -> list["weakref.ref[object]"]:
    references = []
    for each in objects:
        with suppress(TypeError):  # None, or an object with slots
            references.append(weakref.ref(each))
    return references


class _Guard(NamedTuple):
    """How a function that branches before a call notes that it has run."""

    on_a_global: bool
    on_an_object: bool


def _guard(frame: FrameType) -> _Guard:
    return _guard_in(frame.f_code, frame.f_lasti)


@lru_cache(maxsize=1024)
def _guard_in(code: CodeType, call: int) -> _Guard:
    steps = list(dis.get_instructions(code))
    branches = [at for at, step in enumerate(steps) if step.offset < call and "_IF_" in step.opname]
    if not branches:
        return _Guard(False, False)
    tested = {step.argval for step in steps[: branches[-1]] if _loads_global(step, code)}
    changed = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    changed |= {
        step.argval for at, step in enumerate(steps) if _loads_global(step, code) and _changes(steps[at + 1 : at + 3])
    }
    return _Guard(bool(tested & changed), any(step.opname in _STORES for step in steps))


def _loads_global(step: dis.Instruction, code: CodeType) -> bool:
    return step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval in code.co_freevars)


def _changes(following: list[dis.Instruction]) -> bool:
    """Whether the value just loaded is used as in `state.done = True`, `cache[key] = value` or `seen.add(key)`."""
    if following[0].opname == "STORE_ATTR" or following[-1].opname == "STORE_SUBSCR":
        return True
    return following[0].opname in ("LOAD_ATTR", "LOAD_METHOD") and following[0].argval in ("add", "set", "update")

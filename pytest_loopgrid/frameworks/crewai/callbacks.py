"""What the app registers with CrewAI stays until the app registers it again, which shows that it is per request.

Until then nothing says whether the app set it up once or merely left it behind, so a later test may not depend on it.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from pytest_loopgrid.frameworks.crewai import lifetimes, registry
from pytest_loopgrid.frameworks.crewai.registry import Callback, Trigger
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.user_code import is_users
from pytest_loopgrid.runtime.wrapping import wrapped
from pytest_loopgrid.timeline import Alarm, Timeline
from pytest_loopgrid.timeline.log import Log

_SELF_INSTALLING = "loopgrid_crewai", "pytest_loopgrid."


class _Registration:
    def __init__(self, trigger: Trigger, callback: Callback, *, in_run: bool) -> None:
        self.trigger, self.callback = trigger, callback
        function = inspect.unwrap(callback.func if isinstance(callback, partial) else callback)
        function = function if hasattr(function, "__qualname__") else type(function).__call__
        code, module = getattr(function, "__code__", None), getattr(function, "__module__", None) or ""
        self.name = f"{module}.{function.__qualname__}"
        self.code = trigger, self.name, code and code.co_firstlineno
        """What stays the same when the app makes the callback anew."""
        self.crew = _building.get()
        self.imports = lifetimes.importing()
        self.modules = self.imports or [each for each in [sys.modules.get(module)] if each]
        in_test_file = module.rpartition(".")[2].startswith(("test_", "conftest")) or module.endswith("_test")
        self.is_local = not code or (in_test_file and function.__qualname__.startswith(("test", "Test")))
        self.is_tests = self.is_local or (in_test_file and not in_run)
        self.is_apps = bool(code and is_users(code.co_filename))
        self.is_once = bool(self.imports)
        self.test = _blocks[0]
        self.in_clean_run = len(_blocks) > 1 and self.test.runs == 1
        """A sweep ends by repeating its first run, so an app that registers per request will do so again."""
        self.acted = False


@dataclass(eq=False)
class _Block:
    """A test, or one run of its sweep."""

    timeline: Timeline
    wanted: registry.Snapshot = field(default_factory=registry.Snapshot)
    added: list[_Registration] = field(default_factory=list)
    settled: list[object] = field(default_factory=list)
    """The callbacks that the app has looked for and found, or that have been reported."""
    misled_by: _Registration | None = None
    runs: int = -1


_blocks: list[_Block] = []
_kept: list[_Registration] = []
_per_request: dict[object, _Registration] = {}
_crews: dict[type, list[_Registration]] = {}
"""The hooks of the latest instance of each @CrewBase class."""
_building: ContextVar[Any] = ContextVar("loopgrid_crew_being_built", default=None)
_running: ContextVar[list[object] | None] = ContextVar("loopgrid_leftover_deeds", default=None)


@contextmanager
def scoped(timeline: Timeline) -> Iterator[None]:
    for registration in [each for each in _kept if not lifetimes.loaded(each.modules)]:
        _remove(registration)
    with ExitStack() as stack:
        if not _blocks:
            stack.enter_context(registry.watched(_adding, _sought))
            stack.enter_context(wrapped(import_module("crewai.project.crew_base"), "_register_crew_hooks", _build))
            stack.enter_context(patched(Log, "add", _noticed(Log.add)))
        _blocks.append(block := _Block(timeline))
        _blocks[0].runs += 1
        try:
            yield
        finally:
            _close(block)
    if block.misled_by:
        raise RuntimeError(_depends_on(block.misled_by, "run of this sweep"))


@contextmanager
def calling(callback: Callback) -> Iterator[list[object] | None]:
    """For a leftover, gives a list of its deeds, to which the caller adds a block or a change."""
    leftover = next((each for each in _kept if not each.is_once and each.callback == callback), None)
    if leftover is None or not _blocks or any(callback in block.settled for block in _blocks):
        yield None
        return
    block, deeds = _blocks[-1], list[object]()
    token = _running.set(deeds)
    try:
        yield deeds
    finally:
        _running.reset(token)
        if deeds and leftover.test is _blocks[0] and leftover.in_clean_run:
            leftover.acted = True
        elif deeds:
            block.settled.append(callback)
            block.timeline.add(Alarm("unscripted", _depends_on(leftover, "test or run")))


def crash() -> None:
    """Bridges keep theirs, since one that outlives the request would not install itself again."""
    for each in _blocks[-1].added if _blocks else ():
        if not each.imports and not each.name.startswith(_SELF_INSTALLING):
            registry.unregister(each.trigger, each.callback)


def kicking_off(crew: Any) -> None:
    """A @CrewBase instance that the app has kept gets its hooks back with its agents."""
    for registrations in list(_crews.values()):
        agents = getattr(registrations[0].crew, "agents", None)
        if isinstance(agents, list) and any(agent is other for agent in agents for other in crew.agents):
            for each in registrations:
                if each.callback not in (hooks := registry.hooks(each.trigger)):
                    hooks[:] = [*hooks, each.callback]


def _adding(trigger: Trigger, callback: Callback) -> None:
    if not _blocks:
        return
    block = _blocks[-1]
    new = _Registration(trigger, callback, in_run=bool(block.timeline.log.open_runs))
    lifetimes.removed.pop(new.name, None)
    for old in [each for each in _kept if each.code == new.code and each.imports[-1:] == new.imports[-1:]]:
        _remove(old)
        if not new.imports:
            _per_request[new.code] = new
        if old.acted and old.test is _blocks[0]:
            block.misled_by = old
    if not isinstance(trigger, type) or callback not in block.wanted.callbacks.get(trigger, ()):
        block.added.append(new)


def _sought(hook: object) -> None:
    """An app that registers a hook unless it is there wants it either way."""
    if _blocks:
        _blocks[-1].settled.append(hook)


def _close(block: _Block) -> None:
    is_test = block is _blocks[0]
    try:
        for each in [each for each in _kept if each.test is block and not each.imports]:
            each.is_once = each.in_clean_run and block.runs > 2 and not each.is_tests
            if not each.is_once and (each.is_tests or not each.is_apps):
                _remove(each)
                _keep_or_drop(each, is_test=True)
        registered = registry.registered() if block.added else {}
        for each in block.added:
            if each.callback in registered.get(each.trigger, ()):
                _keep_or_drop(each, is_test=is_test)
    finally:
        _blocks.remove(block)
        block.wanted.restore()


def _keep_or_drop(left: _Registration, *, is_test: bool) -> None:
    if not left.imports:
        if left.name.startswith(_SELF_INSTALLING) or (is_test and left.is_local and not left.crew):
            return
        if left.crew:
            siblings = _crews.get(type(left.crew), [])
            _crews[type(left.crew)] = [*(each for each in siblings if each.crew is left.crew), left]
        earlier = _per_request.get(left.code)
        is_repeated = earlier is not None and earlier.modules == left.modules
        if left.crew or is_repeated or (is_test and (left.is_tests or not left.is_apps)):
            lifetimes.removed[left.name] = left.modules
            return
    _kept.append(left)
    present = registry.registered()[left.trigger]
    for block in _blocks:
        for gone in [each for each in block.wanted.callbacks.get(left.trigger, ()) if each not in present]:
            if _Registration(left.trigger, gone, in_run=False).code == left.code:  # the app swapped it for this one
                block.wanted.discard(left.trigger, gone)
        block.wanted.add(left.trigger, left.callback)


def _remove(registration: _Registration) -> None:
    _kept.remove(registration)
    registry.unregister(registration.trigger, registration.callback)
    for block in _blocks:
        block.wanted.discard(registration.trigger, registration.callback)


def _build(real: Callable[..., None], instance: Any, kind: type) -> None:
    token = _building.set(instance)
    try:
        real(instance, kind)
    finally:
        _building.reset(token)


def _noticed(add: Callable[..., int]) -> Callable[..., int]:
    def noticing(log: Log, record: object, *args: Any) -> int:
        if (deeds := _running.get()) is not None:
            deeds.append(record)
        return add(log, record, *args)

    return noticing


def _depends_on(leftover: _Registration, earlier: str) -> str:
    kind = "listener" if isinstance(leftover.trigger, type) else "hook"
    return (
        f"the CrewAI {kind} {leftover.name}, left registered by an earlier {earlier}, changed what happened here. "
        f"{lifetimes.UPGRADE} If it is for one request, unregister it when the request ends."
    )

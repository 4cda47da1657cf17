"""CrewAI's process-wide hooks and listeners: a test's go with it, while those that the app sets up once stay."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from crewai.events import crewai_event_bus as bus

from pytest_loopgrid.frameworks.crewai.lifetime import Origin, held_by_the_test
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.wrapping import replaced, wrapped

Callback = Callable[..., Any]
Trigger = Any
"""An event's class for a listener, an interception point for a hook."""

_dispatch = import_module("crewai.hooks.dispatch")
_tool_hooks, _llm_hooks = import_module("crewai.hooks.tool_hooks"), import_module("crewai.hooks.llm_hooks")
_ALIASES = {
    "pre_tool_call": (_tool_hooks, "_before_tool_call_hooks"),
    "post_tool_call": (_tool_hooks, "_after_tool_call_hooks"),
    "pre_model_call": (_llm_hooks, "_before_llm_call_hooks"),
    "post_model_call": (_llm_hooks, "_after_llm_call_hooks"),
}


@dataclass(eq=False)
class _Registration:
    trigger: Trigger
    callback: Callback
    origin: Origin
    dependencies: Any = None
    test: object = None
    """The outermost block in which it was last parked."""

    def has_the_code_of(self, trigger: Trigger, callback: Callback) -> bool:
        return self.trigger is trigger and _code(self.callback) == _code(callback)


class _Scope:
    """What must be registered when one block ends, and what was added during it."""

    def __init__(self) -> None:
        self.identity = object()
        self.wanted = _registered()
        self.dependencies = {event: dict(needs) for event, needs in private(bus, "_handler_dependencies").items()}
        self.added: list[_Registration] = []

    def want(self, lasting: _Registration) -> None:
        if lasting.callback not in (wanted := self.wanted.get(lasting.trigger, ())):
            self.wanted[lasting.trigger] = (*wanted, lasting.callback)
        if lasting.dependencies:
            self.dependencies.setdefault(lasting.trigger, {})[lasting.callback] = lasting.dependencies

    def restore(self) -> None:
        registered = _registered()
        if registered == self.wanted:
            return
        for trigger in {*registered, *self.wanted}:
            present, wanted = registered.get(trigger, ()), self.wanted.get(trigger, ())
            if present == wanted:
                continue
            if not isinstance(trigger, type):
                _hooks()[trigger][:] = wanted
                continue
            for listener in set(present) - set(wanted):
                if not _is_crewais(listener):
                    bus.off(trigger, listener)
            for listener in set(wanted) - set(present):
                _listen(trigger, listener, self.dependencies.get(trigger, {}).get(listener))


_scopes: list[_Scope] = []
_lasting: list[_Registration] = []
"""Set up once by the app, during an earlier block."""
_parked: list[_Registration] = []
"""Listeners of objects that no global holds. They are registered in each test that holds the object."""


@contextmanager
def scoped() -> Iterator[None]:
    for registration in [each for each in _lasting if not each.origin.is_loaded()]:
        _retire(registration)
    with ExitStack() as stack:
        if not _scopes:
            stack.enter_context(wrapped(bus, "_register_handler", _register_listener))
            stack.enter_context(_hooks_watched())
        scope = _Scope()
        _scopes.append(scope)
        stack.callback(_close, scope)
        _unpark(scope)
        yield


def _unpark(scope: _Scope) -> None:
    """That an owner is alive proves little: an earlier test's may only be waiting for the garbage collector."""
    _parked[:] = [each for each in _parked if each.origin.lent_owner() is not None]
    held = held_by_the_test() if _parked else set()
    for registration in list(_parked):
        if registration.test is _scopes[0].identity or id(registration.origin.lent_owner()) in held:
            _parked.remove(registration)
            _listen(registration.trigger, registration.callback, registration.dependencies)
            scope.added.append(registration)


def _close(scope: _Scope) -> None:
    try:
        registered = _registered() if scope.added else {}
        callbacks = [registration.callback for registration in scope.added]
        for registration in scope.added:
            present = registered.get(registration.trigger, ())
            if registration.callback not in present:
                continue
            if not registration.test and registration.origin.happens_once(callbacks):
                for callback in scope.wanted.get(registration.trigger, ()):
                    if callback not in present and registration.has_the_code_of(registration.trigger, callback):
                        _unwant(registration.trigger, callback)  # the app swapped it for this one
                _lasting.append(registration)
                for each in _scopes:
                    each.want(registration)
            elif isinstance(registration.trigger, type) and registration.origin.has_living_owner(registration.callback):
                registration.test = _scopes[0].identity
                _parked.append(registration)
    finally:
        _scopes.remove(scope)
        scope.restore()


def _note(trigger: Trigger, callback: Callback, dependencies: Any = None) -> None:
    """Called just before CrewAI registers a callback."""
    if not _scopes:
        return
    origin = Origin()
    for earlier in list(_lasting):
        if earlier.has_the_code_of(trigger, callback) and earlier.origin.is_repeated_by(origin):
            _retire(earlier)
    _scopes[-1].added.append(_Registration(trigger, callback, origin, dependencies))


def _retire(registration: _Registration) -> None:
    trigger, callback = registration.trigger, registration.callback
    _lasting.remove(registration)
    _unwant(trigger, callback)
    if isinstance(trigger, type):
        bus.off(trigger, callback)
    elif callback in _hooks()[trigger]:
        _hooks()[trigger].remove(callback)


def _unwant(trigger: Trigger, callback: Callback) -> None:
    for scope in _scopes:
        scope.wanted[trigger] = tuple(other for other in scope.wanted.get(trigger, ()) if other != callback)


def _register_listener(
    real: Callable[..., None], event_type: type, handler: Callback, dependencies: Any = None
) -> None:
    known = _scopes and handler in _scopes[-1].wanted.get(event_type, ())
    if not known and not _is_crewais(handler):
        _note(event_type, handler, dependencies)
    real(event_type, handler, dependencies)


def _listen(event_type: type, listener: Callback, dependencies: Any) -> None:
    private(type(bus), "_register_handler")(bus, event_type, listener, dependencies)


class _WatchedHooks(list[Callback]):
    """CrewAI registers a hook by appending to a list, from functions that apps import by name."""

    def __init__(self, point: Trigger, hooks: list[Callback]) -> None:
        super().__init__(hooks)
        self._point = point

    def append(self, hook: Callback) -> None:
        _note(self._point, hook)
        super().append(hook)


@contextmanager
def _hooks_watched() -> Iterator[None]:
    plain = _hooks()
    watched = {point: _WatchedHooks(point, hooks) for point, hooks in plain.items()}
    with ExitStack() as stack:
        stack.enter_context(replaced(_dispatch, "_global_hooks", watched))
        for point, (module, name) in _ALIASES.items():
            stack.enter_context(replaced(module, name, watched[point]))
        try:
            yield
        finally:
            for point, hooks in plain.items():
                hooks[:] = watched[point]


def _hooks() -> dict[Trigger, list[Callback]]:
    hooks: dict[Trigger, list[Callback]] = private(_dispatch, "_global_hooks")
    return hooks


def _registered() -> dict[Trigger, Any]:
    """The callbacks of each trigger, in a collection that is not changed in place."""
    registered = dict(private(bus, "_sync_handlers"))
    for event_type, listeners in dict(private(bus, "_async_handlers")).items():
        registered[event_type] = listeners.union(registered.get(event_type, ()))
    return registered | {point: tuple(hooks) for point, hooks in _hooks().items()}


def _is_crewais(listener: Callback) -> bool:
    """CrewAI sets up some of its own listeners on first use, and only once."""
    return (getattr(listener, "__module__", None) or "").startswith("crewai.")


def _code(callback: Callback) -> object:
    """What stays the same when the app makes the callback anew, even from a reloaded module."""
    function = inspect.unwrap(callback.func if isinstance(callback, partial) else callback)
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else type(function)

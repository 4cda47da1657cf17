"""CrewAI's process-wide lists of hooks and listeners: read them, put them back, and hear of each registration."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from crewai.events import crewai_event_bus as bus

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


class Snapshot:
    """The callbacks of each trigger, in order, and what each listener waits for."""

    def __init__(self) -> None:
        self.callbacks = registered()
        self._dependencies = {event: dict(needs) for event, needs in private(bus, "_handler_dependencies").items()}

    def add(self, trigger: Trigger, callback: Callback) -> None:
        if callback not in (present := self.callbacks.get(trigger, ())):
            self.callbacks[trigger] = (*present, callback)
        if needs := private(bus, "_handler_dependencies").get(trigger, {}).get(callback):
            self._dependencies.setdefault(trigger, {})[callback] = needs

    def discard(self, trigger: Trigger, callback: Callback) -> None:
        self.callbacks[trigger] = tuple(other for other in self.callbacks.get(trigger, ()) if other != callback)

    def restore(self) -> None:
        now = registered()
        for trigger in {*now, *self.callbacks} if now != self.callbacks else ():
            present, wanted = now.get(trigger, ()), self.callbacks.get(trigger, ())
            if not isinstance(trigger, type):
                hooks(trigger)[:] = wanted
                continue
            for listener in set(present) - set(wanted):
                if not _is_crewais(listener):
                    bus.off(trigger, listener)
            for listener in set(wanted) - set(present):
                needs = self._dependencies.get(trigger, {}).get(listener)
                private(type(bus), "_register_handler")(bus, trigger, listener, needs)


def registered() -> dict[Trigger, Any]:
    """The callbacks of each trigger, in a collection that is not changed in place."""
    found = dict(private(bus, "_sync_handlers"))
    for event_type, listeners in dict(private(bus, "_async_handlers")).items():
        found[event_type] = listeners.union(found.get(event_type, ()))
    return found | {point: tuple(each) for point, each in private(_dispatch, "_global_hooks").items()}


def hooks(point: Trigger) -> list[Callback]:
    found: list[Callback] = private(_dispatch, "_global_hooks")[point]
    return found


def unregister(trigger: Trigger, callback: Callback) -> None:
    if isinstance(trigger, type):
        bus.off(trigger, callback)
    elif callback in hooks(trigger):
        hooks(trigger).remove(callback)


@contextmanager
def watched(adding: Callable[[Trigger, Callback], None], sought: Callable[[object], None]) -> Iterator[None]:
    """Call `adding` before each registration, and `sought` when the app asks whether a hook is registered."""

    def listen(real: Callable[..., None], event_type: type, handler: Callback, dependencies: Any = None) -> None:
        if not _is_crewais(handler):
            adding(event_type, handler)
        real(event_type, handler, dependencies)

    plain = private(_dispatch, "_global_hooks")
    lists = {point: _Hooks(each, point, adding, sought) for point, each in plain.items()}
    with ExitStack() as stack:
        stack.enter_context(wrapped(bus, "_register_handler", listen))
        stack.enter_context(replaced(_dispatch, "_global_hooks", lists))
        for point, (module, name) in _ALIASES.items():
            stack.enter_context(replaced(module, name, lists[point]))
        try:
            yield
        finally:
            for point, each in plain.items():
                each[:] = lists[point]


class _Hooks(list[Callback]):
    """CrewAI registers a hook by appending to a list, from functions that apps import by name."""

    def __init__(self, hooks: list[Callback], point: Trigger, adding: Callback, sought: Callback) -> None:
        super().__init__(hooks)
        self._point, self._adding, self._sought = point, adding, sought

    def append(self, hook: Callback) -> None:
        self._adding(self._point, hook)
        super().append(hook)

    def copy(self) -> "_Hooks":
        return _Hooks(self, self._point, lambda point, hook: None, self._sought)

    def __contains__(self, hook: object) -> bool:
        self._sought(hook)
        return super().__contains__(hook)


def _is_crewais(listener: Callback) -> bool:
    """CrewAI sets up some of its own listeners on first use, and only once."""
    return (getattr(listener, "__module__", None) or "").startswith("crewai.")

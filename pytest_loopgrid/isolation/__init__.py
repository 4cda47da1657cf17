"""Keep a test from reaching, or leaving traces in, anything outside it. Everything here is undone afterwards."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from pytest_loopgrid.isolation import crewai_import, deprecations, environment
from pytest_loopgrid.isolation.environment import real_keys
from pytest_loopgrid.patching import once_imported

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline

__all__ = ["flush", "isolated", "prepare", "real_keys"]


def prepare(*, hide_keys: bool = True) -> Callable[[], None]:
    """Make it safe to import CrewAI, or an app that builds its clients at import. Returns the undo."""
    with ExitStack() as stack:
        stack.enter_context(environment.for_session(hide_keys))
        stack.enter_context(crewai_import.contained())
        stack.enter_context(deprecations.hidden())
        return stack.pop_all().close


@contextmanager
def isolated(timeline: "Timeline", allow_hosts: Iterable[str] = ()) -> Iterator[None]:
    """Isolate one test. Where blocks nest, the innermost one's timeline and hosts apply."""
    from pytest_loopgrid.isolation import bridge_guards, network, published_bridge, stdin, swallowed

    guard = network.Guard(timeline, allow_hosts)
    with (
        environment.for_test(keep_proxies=bool(guard.allowed)),
        guard.watching(),
        stdin.closed(timeline),
        swallowed.recorded_on(timeline),
        crewai_import.contained(),
        deprecations.hidden(),
        once_imported("crewai", partial(_isolate, "crewai")),
        once_imported("agent_framework", partial(_isolate, "microsoft")),
        once_imported(bridge_guards.BRIDGE, bridge_guards.scoped),
        once_imported(published_bridge.MODULE, published_bridge.forgetting_errors),
    ):
        yield


def flush() -> None:
    """Wait until CrewAI's listeners have handled every event so far."""
    if adapter := sys.modules.get(f"{__name__}.crewai"):
        adapter.flush()


def _isolate(framework: str) -> AbstractContextManager[None]:
    change: AbstractContextManager[None] = import_module(f"{__name__}.{framework}").isolated()
    return change

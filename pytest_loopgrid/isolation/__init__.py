"""Keep a test from reaching, or leaving traces in, anything outside it. Everything here is undone afterwards."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from pytest_loopgrid.isolation import environment
from pytest_loopgrid.isolation.environment import real_keys
from pytest_loopgrid.runtime import deprecations
from pytest_loopgrid.runtime.adapters import on_every_adapter

if TYPE_CHECKING:
    from pytest_loopgrid.timeline import Timeline

__all__ = ["isolated", "prepare", "real_keys"]


def prepare(*, hide_keys: bool = True) -> Callable[[], None]:
    """Make it safe to import CrewAI, or an app that builds its clients at import. Returns the undo."""
    with ExitStack() as stack:
        stack.enter_context(environment.for_session(hide_keys))
        stack.enter_context(on_every_adapter(lambda adapter: adapter.prepared()))
        stack.enter_context(deprecations.hidden())
        return stack.pop_all().close


@contextmanager
def isolated(timeline: "Timeline", allow_hosts: Iterable[str] = ()) -> Iterator[None]:
    """Isolate one test. Where blocks nest, the innermost one's timeline and hosts apply."""
    from pytest_loopgrid.isolation import network, stdin
    from pytest_loopgrid.isolation.children import starts
    from pytest_loopgrid.runtime import refusals, swallowed
    from pytest_loopgrid.timeline import Alarm

    def report(message: str) -> None:
        if timeline.records[-1:] != [alarm := Alarm("unscripted", message)]:  # apps retry
            timeline.add(alarm)

    guard = network.Guard(allow_hosts)
    with (
        environment.for_test(keep_proxies=bool(guard.allowed)),
        refusals.reported_to(report),
        guard.watching(),
        starts.contained(),
        stdin.closed(timeline),
        swallowed.recorded_on(timeline),
        deprecations.hidden(),
        on_every_adapter(lambda adapter: adapter.isolated(timeline)),
    ):
        yield

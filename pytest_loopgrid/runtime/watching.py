"""Put in place the hooks by which the app's work is seen."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar

from pytest_loopgrid.runtime import clock, handovers, threads, waits, work
from pytest_loopgrid.runtime.hosts import OnError
from pytest_loopgrid.runtime.interpreter import gc_patient
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.watchdog import watchdog
from pytest_loopgrid.runtime.work import Stopped, Work

T = TypeVar("T")


@contextmanager
def watching(on_error: OnError) -> Iterator[Work]:
    """The span of one harness. `on_error` is told of each exception that ends a thread."""
    _install_hooks()
    watchdog.attend()
    threads.prepare_to_interrupt()
    clock.replace_sleep(waits.sleep)
    report, report_unraisable = threading.excepthook, sys.unraisablehook

    def record(death: threading.ExceptHookArgs) -> None:
        if not isinstance(death.exc_value, Stopped):
            if death.exc_value and not work.current().stopped:
                on_error(death.exc_value)
            report(death)

    def unless_stopped(unraisable: "sys.UnraisableHookArgs") -> None:
        """An interrupt may land in a finalizer. It is then sent again."""
        if not isinstance(unraisable.exc_value, Stopped):
            report_unraisable(unraisable)

    with (
        work.harness_open() as whole,
        clock.branch(),
        gc_patient(),
        patched(threading, "excepthook", record),
        patched(sys, "unraisablehook", unless_stopped),
    ):
        yield whole


@cache
def _install_hooks() -> None:
    """They stay, since work that outlives its harness must still be known. Other code passes straight through."""
    for kind, name, hook in *handovers.HOOKS, *waits.HOOKS:
        setattr(kind, name, _hooked(getattr(kind, name), hook))
    for module, name, reading in waits.CLOCKS:
        setattr(module, name, reading)


def _hooked(real: Callable[..., T], hook: Callable[..., T]) -> Callable[..., T]:
    @wraps(real)
    def method(*args: Any, **kwargs: Any) -> T:
        __tracebackhide__ = True
        return hook(real, *args, **kwargs)

    return method

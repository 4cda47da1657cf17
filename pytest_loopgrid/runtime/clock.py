"""What the app reads from `time`: the clock that the test sees, frozen or not, plus the waits that were skipped."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pytest_loopgrid.runtime import dates, work
from pytest_loopgrid.runtime.user_code import is_users

# freezegun replaces these functions in every module that holds them, but does not look inside a partial.
real: Callable[[], float] = partial(time.monotonic)
if sys.platform == "linux":  # which is right even if we are imported under a frozen clock
    real = partial(time.clock_gettime, time.CLOCK_MONOTONIC)

real_sleep = partial(time.sleep)

skipped = 0.0
"""Seconds by which the app's clock is ahead."""
ever_skipped = 0.0
"""The same, but never set back."""
_drift = 0.0
"""Seconds by which its time of day is further ahead. Deadlines do not go by that, so it fires none."""

_READINGS = "time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns"
_importers: list[tuple[dict[str, Any], str]] = []
"""Where modules keep what they took with `from time import ...`."""
_searched: set[str] = set()
_modules_at_last_search = 0
_replaced: list[tuple[dict[str, Any], str, "_Ahead"]] = []


class _Ahead:
    def __init__(self, read: Callable[[], float], name: str) -> None:
        self.read, self.__name__ = read, name
        self._in_nanoseconds = name.endswith("_ns")
        self._is_time_of_day = name.startswith("time")

    def __call__(self) -> float:
        if ahead := _ahead(self._is_time_of_day):
            return self.read() + (int(ahead * 1e9) if self._in_nanoseconds else ahead)
        return self.read()


def _ahead(is_time_of_day: bool = True) -> float:
    seconds = skipped + _drift if is_time_of_day else skipped
    return seconds if seconds and applies() else 0


def applies() -> bool:
    """Whether the calling code lives by this clock. The test does not, nor do the tasks that it starts."""
    owner = work.owner()
    return bool(owner and owner is not work.OUTSIDE and (owner.parent or not asyncio._get_running_loop()))


def skip(seconds: float) -> None:
    global skipped, ever_skipped
    skipped += seconds
    ever_skipped += seconds


def set_to(seconds: float) -> None:
    global skipped
    skipped = seconds


def tick() -> None:
    """A call that fails takes time, so a key that is made from the time of day is another on the next try."""
    global _drift
    _drift += 1


@contextmanager
def branch() -> Iterator[None]:
    """Time that is skipped within the block is forgotten after it."""
    global skipped, _drift
    before = skipped, _drift
    try:
        yield
    finally:
        skipped, _drift = before


def replace_sleep(sleep: Callable[[float], None]) -> None:
    for names, name in (vars(time), "sleep"), *_imported_from_time():
        if name == "sleep" and _is_from_time(names.get(name)):
            names[name] = sleep


def show() -> None:
    """Until `hide`, put this clock behind the readings of `time` and `datetime`."""
    dates.move(_ahead)
    for names, name in *((vars(time), name) for name in _READINGS), *_imported_from_time():
        found = names.get(name)
        if name != "sleep" and callable(found) and not isinstance(found, _Ahead):
            names[name] = ahead = _Ahead(found, name)
            _replaced.append((names, name, ahead))


def hide() -> None:
    dates.put_back()
    while _replaced:
        names, name, ahead = _replaced.pop()
        if names.get(name) is ahead:
            names[name] = ahead.read


def _imported_from_time() -> list[tuple[dict[str, Any], str]]:
    global _modules_at_last_search
    if len(sys.modules) != _modules_at_last_search:
        _modules_at_last_search = len(sys.modules)
        _searched.intersection_update(modules := sys.modules.copy())
        for module in modules.keys() - _searched:
            _searched.add(module)
            names = vars(modules[module]) if type(modules[module]) is type(sys) else {}
            taken = [name for name in (*_READINGS, "sleep") if _is_from_time(names.get(name))]
            file = names.get("__file__") or ""
            if taken and module != "time" and (is_users(file) or module.startswith("pytest_loopgrid.standins.")):
                _importers.extend((names, name) for name in taken)
    return _importers


def _is_from_time(value: object) -> bool:
    return type(value) is type(len) and value.__module__ == "time"

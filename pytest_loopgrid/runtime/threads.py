"""Two things that `threading` cannot do: tell what a thread is blocked on, and interrupt it."""

import ctypes
import os
import platform
import signal
import threading
import weakref
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Literal

from pytest_loopgrid.runtime import clock, work

Activity = Literal["computing", "io", "lock"]

CAN_PROBE = Path("/proc/self/syscall").exists() and Path("/proc/self/schedstat").exists()
_TASKS = "/proc/self/task"
_FUTEX = {"x86_64": "202", "aarch64": "98"}.get(platform.machine())
_NANOSLEEP, _CLOCK_NANOSLEEP = {"x86_64": ("35", "230"), "aarch64": ("101", "115")}.get(platform.machine(), ("", ""))
_LONGER_THAN_A_SWITCH = 0.025
"""A wait for the GIL looks like one for a lock with a timeout, but is soon over."""
_SIGNAL = getattr(signal, "SIGURG", None)  # which nothing minds receiving


class Probe:
    """Asks Linux about one thread. Elsewhere every thread seems to do I/O, for which time is never skipped."""

    def __init__(self, thread: threading.Thread) -> None:
        self._thread = weakref.proxy(thread)
        self._last: tuple[str, str] | None = None
        self._changed_at = 0.0
        self.saw_lock = False
        self.stalled_since = inf
        """Since when it has been blocked in one call, as of the last look."""

    def look(self) -> Activity:
        self.stalled_since = inf
        activity = self._look()
        self.saw_lock = activity == "lock"
        return activity

    def _look(self) -> Activity:
        """It takes two looks that agree, since a thread that waits for the GIL is blocked too, for a moment."""
        if self._thread.native_id is None:
            return "computing"
        try:
            call, used = _read(self._thread.native_id, "syscall"), _read(self._thread.native_id, "schedstat")
        except OSError:
            return "io"
        last, self._last = self._last, (call, used)
        number, *arguments = call.split()
        # Python sleeps until a set time. C code sleeps for a while, as SQLite does between its tries for a lock.
        if number == _NANOSLEEP or (number == _CLOCK_NANOSLEEP and arguments[1] == "0x0"):
            self.stalled_since = -inf
            return "io"
        if last != self._last or number == "running":
            self._changed_at = clock.real()
            return "computing"
        self.stalled_since = self._changed_at + _LONGER_THAN_A_SWITCH * (number == _FUTEX)
        return "lock" if number == _FUTEX and arguments[3] == "0x0" else "io"


def is_another_running() -> bool:
    """A lock may be waiting on a thread that we know nothing of, such as one of a C extension."""
    for task in os.listdir(_TASKS):
        with suppress(OSError):
            if int(task) != threading.get_native_id() and _read(int(task), "syscall").startswith("running"):
                return True
    return False


def _read(thread: int, fact: str) -> str:
    with open(f"{_TASKS}/{thread}/{fact}", "rb", buffering=0) as file:
        return file.read(256).decode()


def prepare_to_interrupt() -> None:
    if _SIGNAL and threading.current_thread() is threading.main_thread() and not signal.getsignal(_SIGNAL):
        signal.signal(_SIGNAL, lambda *_: work.checkpoint())


def interrupt(thread: threading.Thread) -> None:
    """Raise `Stopped` in a thread. Only a signal reaches into a blocking call, and only on the main thread."""
    if thread is threading.main_thread() and _SIGNAL and signal.getsignal(_SIGNAL):
        signal.pthread_kill(thread.ident or 0, _SIGNAL)
    else:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(work.Stopped))

"""Two things asked of the interpreter itself."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_pausing = threading.RLock()


@contextmanager
def gc_paused() -> Iterator[None]:
    """For work that builds much and drops little, where each full collection would walk it all and free nothing."""
    with _pausing:
        was_on = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_on:
                gc.enable()


def current_frames() -> dict[int, FrameType]:
    """Each thread's innermost frame. Python 3.11 deadlocks if a garbage collection starts while it lists them."""
    with gc_paused():
        return sys._current_frames()

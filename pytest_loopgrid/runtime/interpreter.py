"""Pausing the garbage collector."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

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

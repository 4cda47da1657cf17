"""Sparing the garbage collector work that would free nothing."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausing = threading.RLock()
_OBJECTS_IN_A_RUN = 20_000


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


@contextmanager
def gc_patient() -> Iterator[None]:
    """What a run builds is garbage when it ends. Collected earlier, it grows old, and only a full pass frees it."""
    young, *older = gc.get_threshold()
    gc.set_threshold(ours := young and max(young, _OBJECTS_IN_A_RUN), *older)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == ours:  # or else the app has tuned it for good
            gc.set_threshold(young, *gc.get_threshold()[1:])

"""What every thread is doing."""

import gc
import sys
import threading
from types import FrameType

_pausing_gc = threading.Lock()


def current_frames() -> dict[int, FrameType]:
    """Each thread's innermost frame. Python 3.11 deadlocks if a garbage collection starts while it lists them."""
    with _pausing_gc:
        was_on = gc.isenabled()
        gc.disable()
        try:
            return sys._current_frames()
        finally:
            if was_on:
                gc.enable()

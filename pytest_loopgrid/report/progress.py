"""Show a notebook's reader how far a sweep has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pytest_loopgrid.runtime import clock

_SECONDS_BETWEEN_NEWS = 0.25


@contextmanager
def progress_in_notebook() -> Iterator[Callable[[int, int], None] | None]:
    """The bar is only ever an update to an empty output, so none of it is saved or compared by nbval."""
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        yield None
        return
    output: Any = None
    due = clock.real() + _SECONDS_BETWEEN_NEWS

    def tell(done: int, total: int) -> None:
        nonlocal output, due
        if clock.real() >= due:
            due = clock.real() + _SECONDS_BETWEEN_NEWS
            output = output or ipython.display.display({}, raw=True, display_id=True)
            words = f"Sweeping: {done:,} of {total:,} runs"
            bar = f'<progress value="{done}" max="{total}"></progress> {words}'
            output.update({"text/plain": words, "text/html": bar}, raw=True)

    try:
        yield tell
    finally:
        if output:
            output.update({}, raw=True)

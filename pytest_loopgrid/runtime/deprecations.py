"""The frameworks warn about their own code, which no user can fix and `-W error` would trip on."""

import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from pytest_loopgrid.runtime.adapters import on_every_adapter


def hidden() -> AbstractContextManager[None]:
    return on_every_adapter(lambda adapter: adapter.quiet())


@contextmanager
def ignored(category: type[Warning], *, module: str = "", message: str = "") -> Iterator[None]:
    """pytest renews the filters for each conftest, module and test, so enter this when the framework is imported."""
    filters: Any = warnings.filters
    filters.insert(0, ours := ("ignore", re.compile(message), category, re.compile(module), 0))
    try:
        yield
    finally:
        with suppress(ValueError):  # the test reset the filters
            filters.remove(ours)

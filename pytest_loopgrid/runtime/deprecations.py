"""The frameworks warn about their own code, which no user can fix and `-W error` would trip on."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pytest_loopgrid.runtime.patching import once_imported

_FILTERS = [
    ("ignore", None, DeprecationWarning, re.compile(r"(crewai|crewai_core|agent_framework)(\.|$)"), 0),
    ("ignore", re.compile(r"Cannot set an attribute on 'crewai\."), ImportWarning, None, 0),
]


@contextmanager
def hidden() -> Iterator[None]:
    # pytest renews the filters for each conftest, module and test, so ours go in when the framework is imported.
    with once_imported("crewai_core", _filtered), once_imported("agent_framework", _filtered):
        yield


@contextmanager
def _filtered() -> Iterator[None]:
    filters: Any = warnings.filters
    filters[:0] = _FILTERS
    try:
        yield
    finally:
        with suppress(ValueError):  # the test reset the filters
            for each in _FILTERS:
                filters.remove(each)

"""The frameworks warn about their own use of deprecated names, which no user can fix and `-W error` would trip on."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pytest_loopgrid.patching import once_imported

_FILTER = ("ignore", None, DeprecationWarning, re.compile(r"(crewai|crewai_core|agent_framework)(\.|$)"), 0)


@contextmanager
def hidden() -> Iterator[None]:
    # pytest renews the filters for each conftest, module and test, so ours goes in when the framework is imported.
    with once_imported("crewai_core", _filtered), once_imported("agent_framework", _filtered):
        yield


@contextmanager
def _filtered() -> Iterator[None]:
    filters: Any = warnings.filters
    filters.insert(0, _FILTER)
    try:
        yield
    finally:
        with suppress(ValueError):  # the test reset the filters
            filters.remove(_FILTER)

"""How a value in a file is held against a real one."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from pytest_loopgrid.timeline.calls import same_value
from pytest_loopgrid.timeline.values import snapshot
from pytest_loopgrid.yaml_file import Keys

Mismatch = tuple[Keys, str]
"""The key of an expectation, and how the run differs from it."""


def unset() -> Any:
    """For a key that may be left out but not left empty, which would quietly assert nothing."""
    return Field(default_factory=lambda: None)


def matches(wanted: object, actual: object) -> bool:
    """Whether a value is the one in the file. Where that is a mapping, the value may have further keys."""
    actual = snapshot(actual)
    if isinstance(wanted, Mapping) and wanted and isinstance(actual, Mapping):
        return all(key in actual and matches(item, actual[key]) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(wanted) == len(actual) and all(map(matches, wanted, actual))
    return same_value(wanted, actual)

"""Standing in for a framework's own function, with a clear error if the installed version lacks it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.patching import patched


def replaced(owner: object, name: str, value: object) -> AbstractContextManager[None]:
    private(owner, name)
    return patched(owner, name, value)


def wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> AbstractContextManager[None]:
    """Send calls of a module's function or an object's method to `wrapper`, with the original as first argument."""
    return patched(owner, name, partial(wrapper, private(owner, name)))

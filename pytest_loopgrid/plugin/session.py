"""Isolate a whole session, from before its first conftest. Importing CrewAI or the app must already be safe."""

import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, nullcontext

import pytest

from pytest_loopgrid import isolation
from pytest_loopgrid.patching import once_imported


def isolate(config: pytest.Config) -> None:
    recording = config.known_args_namespace.loopgrid_record
    undo = ExitStack()
    config.add_cleanup(undo.close)
    undo.callback(isolation.prepare(hide_keys=not recording))
    if not recording:
        undo.enter_context(once_imported("crewai", _any_provider))
    config.pluginmanager.register(sys.modules[__name__])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Keys are hidden from the start, so that no import takes one. Tests that use no harness get theirs back."""
    with nullcontext() if "loopgrid" in getattr(item, "fixturenames", ()) else isolation.real_keys():
        return (yield)


def _any_provider() -> AbstractContextManager[None]:
    from pytest_loopgrid.model import buildable

    return buildable()

"""Isolate a whole session, from before its first conftest. Importing CrewAI or the app must already be safe."""

import sys
from collections.abc import Generator
from contextlib import ExitStack

import pytest

from pytest_loopgrid import isolation
from pytest_loopgrid.isolation.children import starts
from pytest_loopgrid.isolation.environment import missing_keys_filled
from pytest_loopgrid.plugin import clients
from pytest_loopgrid.runtime import deprecations
from pytest_loopgrid.runtime.adapters import on_every_adapter

_UNDO = pytest.StashKey[ExitStack]()
_UNTIL_COLLECTED = pytest.StashKey[ExitStack]()


def isolate(config: pytest.Config) -> None:
    recording = config.known_args_namespace.loopgrid_record
    undo = config.stash[_UNDO] = ExitStack()
    config.add_cleanup(undo.close)
    undo.callback(isolation.prepare(hide_keys=not recording))
    collecting = config.stash[_UNTIL_COLLECTED] = undo.enter_context(ExitStack())
    collecting.enter_context(starts.followed())
    if not recording:
        undo.enter_context(on_every_adapter(lambda adapter: adapter.keyless()))
        collecting.enter_context(clients.buildable())
    config.pluginmanager.register(sys.modules[__name__])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config) -> None:
    """Workers inherit this environment and would take its dummies for real keys. They hide the keys themselves."""
    undo = config.stash[_UNDO]
    undo.close()
    undo.callback(isolation.prepare(hide_keys=False))


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    with deprecations.hidden():  # pytest has renewed the filters since the conftests loaded
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.failed and (advice := clients.advice(report.longreprtext)):
        report.sections.append(("loopgrid", advice))
    return report


def pytest_collection_finish(session: pytest.Session) -> None:
    session.config.stash[_UNTIL_COLLECTED].close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Keys are hidden from the start, so that no import takes one. Tests that use no harness get theirs back."""
    has_harness = "loopgrid" in getattr(item, "fixturenames", ())
    with deprecations.hidden(), missing_keys_filled() if has_harness else isolation.real_keys():
        return (yield)

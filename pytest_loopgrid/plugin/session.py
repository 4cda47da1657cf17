"""Isolate a whole session, from before its first conftest. Importing CrewAI or the app must already be safe."""

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import pytest

from pytest_loopgrid import isolation
from pytest_loopgrid.isolation.environment import is_made_up
from pytest_loopgrid.runtime import deprecations
from pytest_loopgrid.runtime.patching import once_imported, patched

_UNDO = pytest.StashKey[ExitStack]()
_UNTIL_COLLECTED = pytest.StashKey[ExitStack]()


def isolate(config: pytest.Config) -> None:
    recording = config.known_args_namespace.loopgrid_record
    undo = config.stash[_UNDO] = ExitStack()
    config.add_cleanup(undo.close)
    undo.callback(isolation.prepare(hide_keys=not recording))
    collecting = config.stash[_UNTIL_COLLECTED] = undo.enter_context(ExitStack())
    if not recording:
        collecting.enter_context(_missing_keys_missing_for_tests())
        undo.enter_context(once_imported("crewai", _any_provider))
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


def pytest_collection_finish(session: pytest.Session) -> None:
    session.config.stash[_UNTIL_COLLECTED].close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Keys are hidden from the start, so that no import takes one. Tests that use no harness get theirs back."""
    has_harness = "loopgrid" in getattr(item, "fixturenames", ())
    with deprecations.hidden(), nullcontext() if has_harness else isolation.real_keys():
        return (yield)


@contextmanager
def _missing_keys_missing_for_tests() -> Iterator[None]:
    """The app needs a dummy to build its clients, while `skipif(not os.getenv(key))` needs the truth."""
    kind: Any = type(os.environ)
    real_get = kind.get

    def get(environ: Any, key: str, default: Any = None) -> Any:
        return default if is_made_up(key) and _a_test_asks() else real_get(environ, key, default)

    def contains(environ: Any, key: str) -> bool:
        return get(environ, key) is not None

    def setdefault(environ: Any, key: str, value: str) -> Any:
        if key not in environ:
            environ[key] = value
        return environ[key]

    with patched(kind, "get", get), patched(kind, "__contains__", contains), patched(kind, "setdefault", setdefault):
        yield


def _a_test_asks() -> bool:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, "os"):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    is_named_so = module.rpartition(".")[2].startswith(("test_", "conftest")) or module.endswith("_test")
    return is_named_so or (frame.f_globals.get("pytest") is pytest and not module.startswith("pytest_loopgrid."))


def _any_provider() -> AbstractContextManager[None]:
    from pytest_loopgrid.frameworks.crewai.model.providers import buildable

    return buildable()

"""Keep CrewAI's own files out of the home folder, from the first line of its import. This imports nothing of it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from threading import RLock
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

from pytest_loopgrid.isolation import scratch
from pytest_loopgrid.runtime.libraries import is_at_least
from pytest_loopgrid.runtime.patching import once_imported
from pytest_loopgrid.runtime.wrapping import replaced

OLDEST = "1.15.25"

_locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
_locks_guard = RLock()


@contextmanager
def contained() -> Iterator[None]:
    with ExitStack() as stack:
        for module, change in _CHANGES.items():
            stack.enter_context(once_imported(module, partial(_if_supported, change)))
        yield


def _if_supported(change: Callable[[], AbstractContextManager[None]]) -> AbstractContextManager[None]:
    """An older CrewAI must still import. It is turned away when a harness opens."""
    return change() if is_at_least("crewai", OLDEST) else nullcontext()


def _settings() -> AbstractContextManager[None]:
    path = scratch.shared("crewai") / "settings.json"
    return replaced(sys.modules["crewai_core.settings"], "DEFAULT_CONFIG_PATH", path)


def _saved_login() -> AbstractContextManager[None]:
    manager = sys.modules["crewai_core.token_manager"].TokenManager
    return replaced(manager, "_get_secure_storage_path", staticmethod(lambda: scratch.shared("crewai")))


@contextmanager
def _storage() -> Iterator[None]:
    """Early versions ask appdirs. Later ones have finders of their own, and one of those goes by the account's home."""

    def folder(project: str | None = None, author: str = "") -> Path:
        return scratch.shared("crewai") / (project or "")  # an absolute CREWAI_STORAGE_DIR stays as it is

    paths = sys.modules["crewai_core.paths"]
    with ExitStack() as stack:
        if hasattr(paths, "appdirs"):
            stack.enter_context(replaced(paths, "appdirs", SimpleNamespace(user_data_dir=folder)))
        else:
            stack.enter_context(replaced(paths, "user_data_dir", folder))
        for name in vars(paths).keys() & {"user_cache_dir", "account_data_dir"}:
            stack.enter_context(replaced(paths, name, folder))
        yield


def _storage_locks() -> AbstractContextManager[None]:
    """No other process shares these folders, so a lock needs neither a file nor the Redis in REDIS_URL."""

    def lock(name: str, timeout: float) -> Any:
        with _locks_guard:
            return _locks.setdefault(name, RLock())

    return replaced(sys.modules["crewai_core.lock_store"], "_backend", lock)


_CHANGES: dict[str, Callable[[], AbstractContextManager[None]]] = {
    "crewai_core.settings": _settings,
    "crewai_core.token_manager": _saved_login,
    "crewai_core.paths": _storage,
    "crewai_core.lock_store": _storage_locks,
}

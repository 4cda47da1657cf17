"""What is set up during an import lasts as long as the module. What is removed after a test is named if one fails."""

from importlib import import_module
from sys import modules
from threading import get_ident
from types import ModuleType

from pytest_loopgrid.runtime.libraries import private

UPGRADE = "If the app sets it up only once, call that set-up at the top of conftest.py."

removed: dict[str, list[ModuleType]] = {}
"""What an earlier test left behind and the app has not set up since, with the modules that it came from."""


def importing() -> list[ModuleType]:
    """The modules that this thread is importing or reloading, outermost first."""
    locks = dict(private(import_module("importlib._bootstrap"), "_module_locks"))
    held = [name for name, lock in locks.items() if getattr(lock(), "owner", None) == get_ident()]
    return [modules[name] for name in held if name in modules]


def loaded(these: list[ModuleType]) -> bool:
    return all(modules.get(module.__name__) is module for module in these)


def note() -> str | None:
    names = ", ".join([name for name, origin in removed.items() if loaded(origin)][-3:])
    return f"Removed after an earlier test or run, and not set up again: {names}. {UPGRADE}" if names else None

"""Test AI agents that take consequential actions, and check that their signed evidence is true.

PYTEST_DONT_REWRITE
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_loopgrid.actions import call
    from pytest_loopgrid.audit import AuditError, Finding
    from pytest_loopgrid.core import Core
    from pytest_loopgrid.harness import Harness, Run, Sweep
    from pytest_loopgrid.model import model_error

__all__ = ["AuditError", "Core", "Finding", "Harness", "Run", "Sweep", "call", "model_error"]

pytest_plugins = ["pytest_loopgrid.plugin"]

# Names load on first use, so a pytest run that does not use the plugin pays nothing for it.
_HOMES = {
    "AuditError": "audit",
    "Core": "core",
    "Finding": "audit",
    "Harness": "harness",
    "Run": "harness",
    "Sweep": "harness",
    "call": "actions",
    "model_error": "model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    # pytest fetches every name that a plugin lists, which would load them all.
    return [*globals()] if "pytest" in sys.modules else [*globals(), *__all__]

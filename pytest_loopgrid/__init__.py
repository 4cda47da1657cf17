"""Test AI agents that take consequential actions, and check that their signed evidence is true.

PYTEST_DONT_REWRITE
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_loopgrid.harness import Harness
    from pytest_loopgrid.results import AuditError, Finding, Run, Sweep
    from pytest_loopgrid.standins.core import Core
    from pytest_loopgrid.standins.model import model_error
    from pytest_loopgrid.timeline.calls import call

__all__ = ["AuditError", "Core", "Finding", "Harness", "Run", "Sweep", "call", "model_error"]

pytest_plugins = ["pytest_loopgrid.plugin"]

# Names load on first use, so a pytest run that does not use the plugin pays nothing for it.
_HOMES = {
    "AuditError": "results",
    "Core": "standins.core",
    "Finding": "results",
    "Harness": "harness",
    "Run": "results",
    "Sweep": "results",
    "call": "timeline.calls",
    "model_error": "standins.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    # pytest fetches every name that a plugin lists, which would load them all.
    return [*globals()] if "pytest" in sys.modules else [*globals(), *__all__]

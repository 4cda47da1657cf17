"""A stand-in for LoopGrid Core 0.8.1. It imports nothing from the rest of the package.

A request comes in by one of the `faces`, passes the `front` (faults and watchers) and reaches a backend: `memory`,
whose `routes` apply the `rules` to the `store`, or `remote`, a real Core.
"""

from pytest_loopgrid.core.core import Core
from pytest_loopgrid.core.writes import Write

__all__ = ["Core", "Write"]

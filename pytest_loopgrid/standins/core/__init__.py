"""A stand-in for LoopGrid Core 0.8.1.

A request comes in by one of the `transports`, passes the `gateway` (faults and watchers) and reaches a backend:
`memory`, whose `routes` apply the `rules` to the `store`, or `remote`, a real Core.
"""

from pytest_loopgrid.standins.core.core import Core
from pytest_loopgrid.timeline.writes import Write

__all__ = ["Core", "Write"]
